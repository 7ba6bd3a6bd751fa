#pragma once

#include <string>

#include <gtest/gtest.h>

#include "cli/files/autoscaler.h"

namespace covey::head {

inline AutoscalerPlan PlanOf(const std::string& text) {
  const absl::StatusOr<AutoscalerPlan> plan = cli::LoadAutoscalerFile("nodes.yaml", text);
  EXPECT_TRUE(plan.ok()) << plan.status();
  return plan.value_or(AutoscalerPlan());
}

}  // namespace covey::head
