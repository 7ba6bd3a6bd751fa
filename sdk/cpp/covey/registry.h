// The entries and hooks that this program's templates have registered.

#pragma once

#include <cstdint>
#include <string>
#include <typeinfo>

#include "covey/hooks.h"
#include "covey/invoke.h"

namespace covey::inline sdk {

// A function or a constructor, or with `actor_class` one of that class's methods. Null if this
// program has none.
const detail::Entry* FindEntry(uint64_t key, uint16_t twin, const std::type_info* actor_class);

// Null unless this program deploys the class.
const detail::Hooks* FindHooks(const std::type_info& replica_class);

// The same in every process. `hash` is that of the text that comes before.
uint64_t StableHash(absl::string_view text, uint64_t hash = 0xcbf29ce484222325);

// "std::runtime_error", from std::type_info::name.
std::string TypeName(const char* mangled);

}  // namespace covey::inline sdk
