#include "head/schedule/noting_scheduler.h"

#include <absl/strings/str_cat.h>

#include "common/report.h"
#include "common/value.h"

namespace covey::head {

void AddToMean(double loss, internal::RunningMean& running) {
  running.set_count(running.count() + 1);
  running.set_mean(std::lerp(running.mean(), loss, 1 / static_cast<double>(running.count())));
}

bool HasSavedSince(const v1::Trial& trial, std::optional<int64_t> step) {
  return trial.has_checkpoint() && (!step || trial.checkpoint().step() > *step);
}

Wording::Wording(const v1::Scheduler& scheduler)
    : clock_(scheduler.clock() == kStepMetric ? "step" : scheduler.clock()),
      metric_(ObjectiveMetric(scheduler.objective())),
      maximizes_(scheduler.objective().has_maximize()) {}

std::string Wording::Time(double time) const {
  // StrCat gives a double six digits.
  const bool whole = std::trunc(time) == time && std::abs(time) < 0x1p53;
  return whole ? absl::StrCat(clock_, " ", static_cast<int64_t>(time))
               : absl::StrCat(clock_, " ", time);
}

// Subtracting gives no "-0".
std::string Wording::Value(double loss) const { return absl::StrCat(maximizes_ ? 0 - loss : loss); }

std::string Wording::Judgement(absl::string_view which, double loss,
                               absl::string_view verdict) const {
  if (!std::isfinite(loss)) return absl::StrCat("it had no finite ", metric_);
  return absl::StrCat("its ", which, metric_, " of ", Value(loss), " ", verdict);
}

}  // namespace covey::head
