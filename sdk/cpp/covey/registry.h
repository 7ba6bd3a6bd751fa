// The entries that this program's templates have registered.

#pragma once

#include <cstdint>
#include <string>
#include <typeinfo>

#include "covey/invoke.h"

namespace covey::inline sdk {

// A function or a constructor, or with `actor_class` one of that class's methods. Null if this
// program has none.
const detail::Entry* FindEntry(uint64_t key, uint16_t twin, const std::type_info* actor_class);

// "std::runtime_error", from std::type_info::name.
std::string TypeName(const char* mangled);

}  // namespace covey::inline sdk
