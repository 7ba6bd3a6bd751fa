#pragma once

#include <string>
#include <vector>

#include <google/protobuf/struct.pb.h>
#include <gtest/gtest.h>

#include "head/web/json.h"

namespace covey::head {

// An answer, as the page reads it.
class ReadJson {
 public:
  explicit ReadJson(const std::string& json) {
    EXPECT_EQ(ParseProtoJson(json, object_), absl::OkStatus()) << json;
  }

  const google::protobuf::Value& operator[](const std::string& name) const {
    return object_.fields().at(name);
  }

  std::vector<double> Numbers(const std::string& name) const {
    std::vector<double> numbers;
    for (const google::protobuf::Value& value : (*this)[name].list_value().values()) {
      numbers.push_back(value.number_value());
    }
    return numbers;
  }

 private:
  google::protobuf::Struct object_;
};

}  // namespace covey::head
