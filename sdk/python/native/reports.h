// From the dict that a trial reports to a v1.Report, and from that to the object that a driver
// reads.

#pragma once

#include <memory>
#include <string>

#include "sdk/python/native/bridge.h"

namespace covey::python {

// Its metrics, `json`, `done`, and `details` if JSON loses something. Raises if it is too large or
// too deep, cannot be pickled, or has an object reference.
v1::Report ToReport(const py::dict& result);

// As Report.json has it.
std::string ToJson(const py::dict& values);

py::object NewReport(std::shared_ptr<const v1::Report> report);

}  // namespace covey::python
