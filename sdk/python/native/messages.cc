#include "sdk/python/native/messages.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include <absl/strings/str_cat.h>

#include "sdk/python/native/reports.h"
#include "sdk/python/native/scalars.h"

namespace covey::python {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;

// From Python.

[[noreturn]] void Misfit(absl::string_view name, absl::string_view wanted, py::handle given) {
  throw py::type_error(
      absl::StrCat(name, " must be ", wanted, ", not ", Py_TYPE(given.ptr())->tp_name));
}

double ToReal(absl::string_view name, py::handle given) {
  const std::optional<Number> number = AsNumber(given);
  if (!number) Misfit(name, "a number", given);
  const double real = PyFloat_AsDouble(number->value.ptr());
  if (PyErr_Occurred() != nullptr) throw py::error_already_set();
  return real;
}

template <typename Integer>
Integer ToInteger(absl::string_view name, py::handle given) {
  const py::object whole = StealOrNull(PyNumber_Index(given.ptr()));
  if (!whole) Misfit(name, "an int", given);
  using Limits = std::numeric_limits<Integer>;
  if (whole >= py::int_(Limits::min()) && whole <= py::int_(Limits::max())) {
    return whole.cast<Integer>();
  }
  throw py::value_error(absl::StrCat(name, " must be from ", Limits::min(), " to ", Limits::max()));
}

std::string ToText(absl::string_view name, py::handle given) {
  if (!PyUnicode_Check(given.ptr())) Misfit(name, "a str", given);
  return std::string(Utf8Of(given));
}

std::string ToStringField(const FieldDescriptor* field, py::handle given) {
  if (field->type() != FieldDescriptor::TYPE_BYTES) return ToText(field->name(), given);
  if (!PyBytes_Check(given.ptr())) Misfit(field->name(), "bytes", given);
  return given.cast<std::string>();
}

int ToEnum(const FieldDescriptor* field, py::handle given) {
  const std::string name = ToText(field->name(), given);
  if (const auto* value = field->enum_type()->FindValueByName(name)) return value->number();
  throw py::value_error(absl::StrCat(field->name(), " cannot be \"", name, "\""));
}

py::dict ToFields(absl::string_view name, py::handle given) {
  if (!PyDict_Check(given.ptr())) Misfit(name, "a dict", given);
  return py::reinterpret_borrow<py::dict>(given);
}

void FillValue(absl::string_view name, py::handle given, v1::Value& value) {
  if (PyUnicode_Check(given.ptr())) return value.set_text(ToText(name, given));
  const std::optional<Number> number = AsNumber(given);
  if (!number) Misfit(name, "a str, an int, a float or a bool", given);
  if (PyBool_Check(number->value.ptr())) return value.set_boolean(number->value.ptr() == Py_True);
  if (PyFloat_Check(number->value.ptr())) return value.set_real(ToReal(name, number->value));
  value.set_integer(ToInteger<int64_t>(name, number->value));
}

void FillPoint(const py::dict& values, v1::Point& point) {
  for (const auto& [name, value] : values) {
    v1::Assignment& assignment = *point.add_values();
    assignment.set_name(ToText("a parameter's name", name));
    FillValue(assignment.name(), value, *assignment.mutable_value());
  }
}

google::protobuf::Duration ToDuration(absl::string_view name, py::handle given) {
  constexpr double kCentury = 100 * 365.0 * 24 * 3600;
  const double seconds = ToReal(name, given);
  if (std::isnan(seconds)) throw py::value_error(absl::StrCat(name, " must not be NaN"));
  const std::chrono::duration<double> span(std::clamp(seconds, -kCentury, kCentury));
  return ToProto(std::chrono::round<Duration>(span));
}

// Null if it is of another type.
template <typename Type, typename From>
Type* As(From& message) {
  return message.GetDescriptor() == Type::descriptor() ? static_cast<Type*>(&message) : nullptr;
}

void FillPart(absl::string_view name, py::handle given, Message& part) {
  if (auto* value = As<v1::Value>(part)) {
    FillValue(name, given, *value);
  } else if (auto* point = As<v1::Point>(part)) {
    FillPoint(ToFields(name, given), *point);
  } else if (auto* duration = As<google::protobuf::Duration>(part)) {
    *duration = ToDuration(name, given);
  } else {
    FillMessage(ToFields(name, given), part);
  }
}

// Sets the field, or adds to it if it is repeated.
void Store(py::handle given, const FieldDescriptor* field, Message& message) {
  const Reflection& reflection = *message.GetReflection();
  const auto store = [&](auto set, auto add, auto value) {
    (reflection.*(field->is_repeated() ? add : set))(&message, field, std::move(value));
  };
  const std::string& name = field->name();
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return store(&Reflection::SetInt32, &Reflection::AddInt32, ToInteger<int32_t>(name, given));
    case FieldDescriptor::CPPTYPE_INT64:
      return store(&Reflection::SetInt64, &Reflection::AddInt64, ToInteger<int64_t>(name, given));
    case FieldDescriptor::CPPTYPE_UINT64:
      return store(&Reflection::SetUInt64, &Reflection::AddUInt64,
                   ToInteger<uint64_t>(name, given));
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return store(&Reflection::SetDouble, &Reflection::AddDouble, ToReal(name, given));
    case FieldDescriptor::CPPTYPE_BOOL:
      return store(&Reflection::SetBool, &Reflection::AddBool, ToReal(name, given) != 0);
    case FieldDescriptor::CPPTYPE_ENUM:
      return store(&Reflection::SetEnumValue, &Reflection::AddEnumValue, ToEnum(field, given));
    case FieldDescriptor::CPPTYPE_STRING:
      return store(&Reflection::SetString, &Reflection::AddString, ToStringField(field, given));
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return FillPart(name, given,
                      field->is_repeated() ? *reflection.AddMessage(&message, field)
                                           : *reflection.MutableMessage(&message, field));
    default:
      throw py::type_error(absl::StrCat(name, " cannot be set from Python"));
  }
}

void FillField(py::handle given, const FieldDescriptor* field, Message& message) {
  if (field->is_map()) {
    for (const auto& [key, value] : ToFields(field->name(), given)) {
      Message& entry = *message.GetReflection()->AddMessage(&message, field);
      Store(key, field->message_type()->map_key(), entry);
      Store(value, field->message_type()->map_value(), entry);
    }
  } else if (field->is_repeated()) {
    if (!PyList_Check(given.ptr()) && !PyTuple_Check(given.ptr())) {
      Misfit(field->name(), "a list", given);
    }
    for (const py::handle element : given) Store(element, field, message);
  } else {
    Store(given, field, message);
  }
}

// To Python.

py::object ValueToPython(const v1::Value& value) {
  switch (value.kind_case()) {
    case v1::Value::kInteger:
      return py::int_(value.integer());
    case v1::Value::kReal:
      return py::float_(value.real());
    case v1::Value::kBoolean:
      return py::bool_(value.boolean());
    default:
      return py::str(value.text());
  }
}

class DictMaker {
 public:
  explicit DictMaker(std::shared_ptr<const Message> root) : root_(std::move(root)) {}

  py::object Make(const Message& message) {
    if (const auto* report = As<const v1::Report>(message)) return NewReport({root_, report});
    if (const auto* point = As<const v1::Point>(message)) return PointToDict(*point);
    if (const auto* value = As<const v1::Value>(message)) return ValueToPython(*value);
    if (const auto* time = As<const google::protobuf::Timestamp>(message)) return Seconds(*time);
    if (const auto* span = As<const google::protobuf::Duration>(message)) return Seconds(*span);

    py::dict fields;
    const google::protobuf::Descriptor& type = *message.GetDescriptor();
    const Reflection& reflection = *message.GetReflection();
    for (int i = 0; i < type.field_count(); ++i) {
      const FieldDescriptor* field = type.field(i);
      if (field->has_presence() && !reflection.HasField(message, field)) continue;
      fields[Name(field->name())] = Whole(message, field);
    }
    return fields;
  }

 private:
  template <typename Time>
  static py::float_ Seconds(const Time& time) {
    return static_cast<double>(time.seconds()) + time.nanos() / 1e9;
  }

  // For a descriptor's name, which stays where it is.
  py::handle Name(const std::string& name) {
    py::object& text = names_[&name];
    if (!text) text = Interned(name);
    return text;
  }

  py::object Whole(const Message& message, const FieldDescriptor* field) {
    if (!field->is_repeated()) return Element(message, field, 0);
    const Reflection& reflection = *message.GetReflection();
    const int size = reflection.FieldSize(message, field);
    if (!field->is_map()) {
      py::list elements;
      for (int i = 0; i < size; ++i) elements.append(Element(message, field, i));
      return elements;
    }
    py::dict entries;
    for (int i = 0; i < size; ++i) {
      const Message& entry = reflection.GetRepeatedMessage(message, field, i);
      entries[Element(entry, field->message_type()->map_key(), 0)] =
          Element(entry, field->message_type()->map_value(), 0);
    }
    return entries;
  }

  // `index` counts only if the field is repeated.
  py::object Element(const Message& message, const FieldDescriptor* field, int index) {
    const Reflection& reflection = *message.GetReflection();
    const auto get = [&](auto single, auto repeated) {
      return field->is_repeated() ? (reflection.*repeated)(message, field, index)
                                  : (reflection.*single)(message, field);
    };
    switch (field->cpp_type()) {
      case FieldDescriptor::CPPTYPE_INT32:
        return py::int_(get(&Reflection::GetInt32, &Reflection::GetRepeatedInt32));
      case FieldDescriptor::CPPTYPE_INT64:
        return py::int_(get(&Reflection::GetInt64, &Reflection::GetRepeatedInt64));
      case FieldDescriptor::CPPTYPE_UINT64:
        return py::int_(get(&Reflection::GetUInt64, &Reflection::GetRepeatedUInt64));
      case FieldDescriptor::CPPTYPE_DOUBLE:
        return py::float_(get(&Reflection::GetDouble, &Reflection::GetRepeatedDouble));
      case FieldDescriptor::CPPTYPE_BOOL:
        return py::bool_(get(&Reflection::GetBool, &Reflection::GetRepeatedBool));
      case FieldDescriptor::CPPTYPE_ENUM:
        return py::reinterpret_borrow<py::object>(
            Name(get(&Reflection::GetEnum, &Reflection::GetRepeatedEnum)->name()));
      case FieldDescriptor::CPPTYPE_STRING: {
        const std::string text = get(&Reflection::GetString, &Reflection::GetRepeatedString);
        if (field->type() == FieldDescriptor::TYPE_BYTES) return py::bytes(text);
        return py::str(text);
      }
      case FieldDescriptor::CPPTYPE_MESSAGE:
        return Make(field->is_repeated() ? reflection.GetRepeatedMessage(message, field, index)
                                         : reflection.GetMessage(message, field));
      default:
        throw py::type_error(absl::StrCat(field->name(), " cannot be read from Python"));
    }
  }

  const std::shared_ptr<const Message> root_;
  absl::flat_hash_map<const std::string*, py::object> names_;
};

}  // namespace

void FillMessage(py::handle fields, Message& message) {
  const google::protobuf::Descriptor& type = *message.GetDescriptor();
  for (const auto& [key, given] : ToFields(type.name(), fields)) {
    const std::string name = ToText("a field's name", key);
    const FieldDescriptor* field = type.FindFieldByName(name);
    if (field == nullptr) throw py::type_error(absl::StrCat(type.name(), " has no field ", name));
    if (!given.is_none()) FillField(given, field, message);
  }
}

py::object MessageToDict(std::shared_ptr<const Message> message) {
  const Message& root = *message;
  return DictMaker(std::move(message)).Make(root);
}

py::dict PointToDict(const v1::Point& point) {
  py::dict values;
  for (const v1::Assignment& assignment : point.values()) {
    values[Interned(assignment.name())] = ValueToPython(assignment.value());
  }
  return values;
}

}  // namespace covey::python
