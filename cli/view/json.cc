#include "cli/view/json.h"

#include <cmath>

#include <absl/strings/ascii.h>

#include "common/resources.h"
#include "common/text.h"

namespace covey::cli {
namespace {

using ProtoField = google::protobuf::FieldDescriptor;

// The field's one value, or the one at `index` if it is repeated.
std::string ElementJson(const google::protobuf::Message& message, const ProtoField* field,
                        int index) {
  using Access = google::protobuf::Reflection;
  const Access* access = message.GetReflection();
  const auto get = [&](auto single, auto repeated) {
    return field->is_repeated() ? (access->*repeated)(message, field, index)
                                : (access->*single)(message, field);
  };
  switch (field->cpp_type()) {
    case ProtoField::CPPTYPE_MESSAGE:
      return MessageJson(field->is_repeated() ? access->GetRepeatedMessage(message, field, index)
                                              : access->GetMessage(message, field));
    case ProtoField::CPPTYPE_STRING:
      return TextJson(get(&Access::GetString, &Access::GetRepeatedString));
    case ProtoField::CPPTYPE_ENUM:
      return JsonQuote(
          absl::AsciiStrToLower(get(&Access::GetEnum, &Access::GetRepeatedEnum)->name()));
    case ProtoField::CPPTYPE_BOOL:
      return BoolJson(get(&Access::GetBool, &Access::GetRepeatedBool));
    case ProtoField::CPPTYPE_INT32:
      return absl::StrCat(get(&Access::GetInt32, &Access::GetRepeatedInt32));
    case ProtoField::CPPTYPE_INT64:
      return absl::StrCat(get(&Access::GetInt64, &Access::GetRepeatedInt64));
    case ProtoField::CPPTYPE_UINT32:
      return absl::StrCat(get(&Access::GetUInt32, &Access::GetRepeatedUInt32));
    case ProtoField::CPPTYPE_UINT64:
      return absl::StrCat(get(&Access::GetUInt64, &Access::GetRepeatedUInt64));
    case ProtoField::CPPTYPE_FLOAT:
      return NumberJson(get(&Access::GetFloat, &Access::GetRepeatedFloat));
    case ProtoField::CPPTYPE_DOUBLE:
      return NumberJson(get(&Access::GetDouble, &Access::GetRepeatedDouble));
  }
  return "null";
}

std::string FieldJson(const google::protobuf::Message& message, const ProtoField* field) {
  const google::protobuf::Reflection& access = *message.GetReflection();
  if (!field->is_repeated()) {
    const bool is_absent = field->has_presence() && !access.HasField(message, field);
    return is_absent ? "null" : ElementJson(message, field, 0);
  }
  std::string json;
  for (int i = 0; i < access.FieldSize(message, field); ++i) {
    absl::StrAppend(&json, i > 0 ? ",\n  " : "\n  ", ElementJson(message, field, i));
  }
  return absl::StrCat("[", json, "]");
}

}  // namespace

std::string NumberJson(double number) {
  return std::isfinite(number) ? FormatNumber(number) : "null";
}

std::string NumbersJson(const NumberMap& numbers, const std::vector<std::string>& names) {
  const auto member = [&](std::string* out, const std::string& name) {
    absl::StrAppend(out, JsonQuote(name), ": ", NumberJson(numbers.at(name)));
  };
  return absl::StrCat("{", absl::StrJoin(names, ", ", member), "}");
}

std::string TextJson(const std::string& text) { return text.empty() ? "null" : JsonQuote(text); }

std::string AmountsJson(const NumberMap& resources) {
  return NumbersJson(resources, ResourceNames(resources));
}

std::string MessageJson(const google::protobuf::Message& message) {
  std::string json;
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const ProtoField* field = message.GetDescriptor()->field(i);
    absl::StrAppend(&json, i > 0 ? ", " : "", JsonQuote(field->name()), ": ",
                    FieldJson(message, field));
  }
  return absl::StrCat("{", json, "}");
}

}  // namespace covey::cli
