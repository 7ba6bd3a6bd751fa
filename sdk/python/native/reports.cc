#include "sdk/python/native/reports.h"

#include <pybind11/stl.h>

#include <cmath>
#include <limits>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "common/limits.h"
#include "common/report.h"
#include "common/text.h"
#include "sdk/cpp/client/reporter.h"
#include "sdk/python/native/scalars.h"
#include "sdk/python/native/values.h"

namespace covey::python {
namespace {

constexpr int kDeepestNesting = 100;
constexpr double kLargestListedArray = 10'000;

// In characters.
constexpr size_t kLongestMetricText = 80;
constexpr size_t kLongestObjectText = 1000;

// Walks a dict once, for its JSON and its flat metrics. It holds each object that it visits, since
// a user's __str__ could drop one.
class Flattener {
 public:
  // `report` gets the metrics, unless it is null.
  Flattener(const py::dict& values, v1::Report* report) : report_(report) {
    WriteDict(values, report != nullptr, 0);
  }

  std::string TakeJson() { return std::move(json_); }
  bool is_lossy() const { return is_lossy_; }

 private:
  // What is in a list is no metric.
  void Write(const py::object& value, bool is_metric, int depth) {
    if (depth > kDeepestNesting) {
      throw py::value_error(absl::StrCat("cannot report values that are nested more than ",
                                         kDeepestNesting, " deep; does one contain itself?"));
    }
    PyObject* const object = value.ptr();
    const size_t start = json_.size();
    if (PyDict_Check(object)) {
      is_lossy_ |= !PyDict_CheckExact(object);
      WriteDict(value, is_metric, depth);
    } else if (value.is_none()) {
      json_ += "null";
      if (is_metric) AddOther("None");
    } else if (PyList_Check(object) || PyTuple_Check(object)) {
      is_lossy_ |= !PyList_CheckExact(object);
      WriteList(value, depth);
      if (is_metric) AddOther(absl::string_view(json_).substr(start));
    } else if (PyUnicode_Check(object)) {
      WriteText(TextOf(value), is_metric);
    } else if (const std::optional<Number> number = AsNumber(value)) {
      is_lossy_ |= !number->is_faithful;
      WriteNumber(number->value, is_metric);
    } else {
      WriteObject(value, is_metric, depth);
    }
    if (json_.size() + name_bytes_ > kLargestReport) Check(client::ReportIsTooLarge());
  }

  void WriteDict(py::handle dict, bool is_metric, int depth) {
    json_ += '{';
    const size_t first = json_.size();
    const size_t prefix = name_.size();
    PyObject* key = nullptr;
    PyObject* item = nullptr;
    for (Py_ssize_t position = 0; PyDict_Next(dict.ptr(), &position, &key, &item) != 0;) {
      const auto value = py::reinterpret_borrow<py::object>(item);
      const std::string text = TextOf(py::reinterpret_borrow<py::object>(key));
      absl::StrAppend(&json_, json_.size() == first ? "" : ", ", JsonQuote(text), ": ");
      absl::StrAppend(&name_, depth == 0 ? "" : "/", text);
      Write(value, is_metric, depth + 1);
      name_.resize(prefix);
    }
    json_ += '}';
  }

  void WriteList(py::handle sequence, int depth) {
    json_ += '[';
    for (Py_ssize_t i = 0; i < Py_SIZE(sequence.ptr()); ++i) {
      if (i > 0) json_ += ", ";
      Write(py::reinterpret_borrow<py::object>(PySequence_Fast_GET_ITEM(sequence.ptr(), i)),
            /*is_metric=*/false, depth + 1);
    }
    json_ += ']';
  }

  void WriteText(absl::string_view text, bool is_metric) {
    json_ += JsonQuote(text);
    if (is_metric) AddOther(text);
  }

  void WriteNumber(py::handle number, bool is_metric) {
    double value = 0;
    v1::Metric::Kind kind = v1::Metric::REAL;
    if (PyFloat_Check(number.ptr())) {
      value = PyFloat_AS_DOUBLE(number.ptr());
      json_ += client::RealJson(value);
    } else if (PyBool_Check(number.ptr())) {
      kind = v1::Metric::BOOLEAN;
      value = number.ptr() == Py_True ? 1 : 0;
      json_ += number.ptr() == Py_True ? "true" : "false";
    } else {
      kind = v1::Metric::INTEGER;
      const py::str digits(number);
      value = PyOS_string_to_double(Utf8Of(digits).data(), nullptr, nullptr);
      absl::StrAppend(&json_, Utf8Of(digits));
    }
    if (!is_metric) return;
    if (name_ == "done") return report_->set_done(value != 0);
    AddMetric(value, kind);
  }

  void WriteObject(const py::object& object, bool is_metric, int depth) {
    is_lossy_ = true;
    const std::optional<Extent> extent = ExtentOf(object);
    if (extent && extent->dimensions > 0 && extent->elements >= 1 &&
        extent->elements <= kLargestListedArray) {
      const py::object list = StealOrNull(PyObject_CallMethod(object.ptr(), "tolist", nullptr));
      if (list && PyList_Check(list.ptr())) return Write(list, is_metric, depth + 1);
    }
    WriteText(Shortened(TextOf(object), kLongestObjectText), is_metric);
  }

  // Valid UTF-8, whatever the object.
  std::string TextOf(const py::object& object) {
    is_lossy_ |= !PyUnicode_CheckExact(object.ptr());
    const py::object text =
        PyUnicode_Check(object.ptr()) ? object : StealOrNull(PyObject_Str(object.ptr()));
    if (!text) return absl::StrCat("<", Py_TYPE(object.ptr())->tp_name, ">");
    Py_ssize_t size = 0;
    if (const char* bytes = PyUnicode_AsUTF8AndSize(text.ptr(), &size)) {
      std::string utf8(bytes, size);
      // JsonQuote ends there.
      is_lossy_ |= absl::StrContains(utf8, '\0');
      return utf8;
    }
    PyErr_Clear();
    is_lossy_ = true;
    return py::bytes(Steal(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "backslashreplace")));
  }

  void AddOther(absl::string_view text) {
    AddMetric(std::numeric_limits<double>::quiet_NaN(), v1::Metric::OTHER)
        .set_text(Shortened(text, kLongestMetricText));
  }

  v1::Metric& AddMetric(double value, v1::Metric::Kind kind) {
    name_bytes_ += name_.size();
    v1::Metric& metric = *report_->add_metrics();
    metric.set_name(name_);
    metric.set_value(value);
    metric.set_kind(kind);
    return metric;
  }

  v1::Report* const report_;
  std::string json_;
  bool is_lossy_ = false;

  // Of the value that is being written, and the size of all so far.
  std::string name_;
  size_t name_bytes_ = 0;
};

std::string Pickled(const py::dict& result) {
  const Encoded encoded(result, py::str("this report"));
  if (!encoded.payload().contained.empty()) {
    throw py::type_error(
        "cannot report an ObjectRef or an actor's handle, since a report outlives the object; "
        "report the value, or save it in a checkpoint");
  }
  std::string bytes;
  for (const absl::string_view piece : encoded.payload().pieces) {
    if (bytes.size() + piece.size() > kLargestReport) Check(client::ReportIsTooLarge());
    bytes.append(piece.data(), piece.size());
  }
  return bytes;
}

// It keeps the whole answer that it came in.
struct SharedReport {
  std::shared_ptr<const v1::Report> report;
};

py::object MetricToPython(double value, v1::Metric::Kind kind) {
  if (kind == v1::Metric::BOOLEAN) return py::bool_(value != 0);
  if (kind == v1::Metric::INTEGER && std::isfinite(value)) return Steal(PyLong_FromDouble(value));
  return py::float_(value);
}

py::dict OwnFields(const SharedReport& self) {
  py::dict fields;
  ForEachOwnField(*self.report, [&](absl::string_view name, double value, v1::Metric::Kind kind) {
    fields[Interned(name)] = MetricToPython(value, kind);
  });
  return fields;
}

py::dict AllMetrics(const SharedReport& self) {
  py::dict metrics = OwnFields(self);
  for (const v1::Metric& metric : self.report->metrics()) {
    metrics[Interned(metric.name())] = metric.kind() == v1::Metric::OTHER
                                           ? py::object(py::str(metric.text()))
                                           : MetricToPython(metric.value(), metric.kind());
  }
  return metrics;
}

SharedReport ParseReport(const py::bytes& bytes) {
  auto report = std::make_shared<v1::Report>();
  if (!report->ParseFromString(bytes)) throw py::value_error("this is not a pickled report");
  return {std::move(report)};
}

template <auto kGetter>
auto ReportField(const SharedReport& self) {
  return (*self.report.*kGetter)();
}

}  // namespace

v1::Report ToReport(const py::dict& result) {
  v1::Report report;
  Flattener flattener(result, &report);
  report.set_json(flattener.TakeJson());
  if (flattener.is_lossy()) report.set_details(Pickled(result));
  return report;
}

std::string ToJson(const py::dict& values) { return Flattener(values, nullptr).TakeJson(); }

py::object NewReport(std::shared_ptr<const v1::Report> report) {
  return py::cast(SharedReport{std::move(report)});
}

void BindReports(py::module_& module) {
  using v1::Report;
  py::class_<SharedReport>(module, "Report", py::module_local())
      .def_property_readonly("step", ReportField<&Report::step>)
      .def_property_readonly("number", ReportField<&Report::number>)
      .def_property_readonly("attempt", ReportField<&Report::attempt>)
      .def_property_readonly("date", ReportField<&Report::date>)
      .def_property_readonly("checkpoint", ReportField<&Report::checkpoint>)
      .def_property_readonly("json", ReportField<&Report::json>)
      .def_property_readonly("constants", ReportField<&Report::constants>)
      .def_property_readonly("only_checkpoint", ReportField<&Report::only_checkpoint>)
      .def_property_readonly("waits", ReportField<&Report::waits>)
      .def_property_readonly(
          "details", [](const SharedReport& self) { return py::bytes(self.report->details()); })
      .def("own_fields", OwnFields)
      .def("metrics", AllMetrics)
      .def("find", [](const SharedReport& self,
                      const std::string& name) { return FindMetric(*self.report, name); })
      .def(py::pickle(
          [](const SharedReport& self) { return py::bytes(self.report->SerializeAsString()); },
          &ParseReport));
}

}  // namespace covey::python
