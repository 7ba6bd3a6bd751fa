#pragma once

#include <string>

#include <google/protobuf/text_format.h>

#include "common/check.h"

namespace covey {

// A message from Protobuf's text format.
template <typename Message>
Message Proto(const std::string& text) {
  Message message;
  COVEY_CHECK(google::protobuf::TextFormat::ParseFromString(text, &message));
  return message;
}

}  // namespace covey
