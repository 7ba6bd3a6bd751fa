// Read before every source file under ThreadSanitizer. There, protobuf's header gives each map two
// more members than the system's library was built with, so that reflection on a map crashes. This
// reads that one header as the library did.

#pragma once

// The standard library must still see the macro, or its shared pointers seem to race.
#include <memory>

#pragma push_macro("__SANITIZE_THREAD__")
#undef __SANITIZE_THREAD__
#include <google/protobuf/map_field.h>
#pragma pop_macro("__SANITIZE_THREAD__")
