// Protobuf messages as dicts, and back. _native.pyi gives the rules.

#pragma once

#include <memory>

#include "sdk/python/native/bridge.h"

namespace covey::python {

// Raises TypeError or ValueError, with the field's name, for what does not fit.
void FillMessage(py::handle fields, google::protobuf::Message& message);

// The reports in the result share `message`.
py::object MessageToDict(std::shared_ptr<const google::protobuf::Message> message);

py::dict PointToDict(const v1::Point& point);

}  // namespace covey::python
