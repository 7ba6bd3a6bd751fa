#include "sdk/cpp/covey/registry.h"

#include <cxxabi.h>

#include <cstdlib>
#include <memory>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/strings/strip.h>

namespace covey::inline sdk {
namespace {

using Entries = absl::flat_hash_map<uint64_t, std::vector<const detail::Entry*>>;

// Static constructors fill it, in the same order in every process.
Entries& AllEntries() {
  static auto* const kEntries = new Entries;
  return *kEntries;
}

// "Add<std::string>", from "const char* Spell() [with auto kCallee =
// &a::Counter::Add<std::string>]".
std::string ShortName(absl::string_view spelling) {
  spelling = absl::StripSuffix(spelling.substr(spelling.find(" = ") + 3), "]");
  size_t start = 0;
  int depth = 0;
  for (size_t i = 0; i < spelling.size(); ++i) {
    depth += (spelling[i] == '<') - (spelling[i] == '>');
    if (depth == 0 && (spelling[i] == ':' || spelling[i] == '&')) start = i + 1;
  }
  return std::string(spelling.substr(start));
}

std::vector<const detail::Hooks*>& AllHooks() {
  static auto* const kHooks = new std::vector<const detail::Hooks*>;
  return *kHooks;
}

}  // namespace

// FNV-1a, since Abseil's hash differs from one process to the next.
uint64_t StableHash(absl::string_view text, uint64_t hash) {
  for (const unsigned char byte : text) hash = (hash ^ byte) * 0x100000001b3;
  return hash;
}

detail::Entry::Entry(const std::type_info& identity, const char* spelling,
                     const std::type_info* of_class, Invoker* invoker)
    : name(ShortName(spelling)),
      key(StableHash(identity.name())),
      twin(AllEntries()[key].size()),
      actor_class(of_class),
      invoke(invoker) {
  AllEntries()[key].push_back(this);
}

const detail::Entry* FindEntry(uint64_t key, uint16_t twin, const std::type_info* actor_class) {
  const auto found = AllEntries().find(key);
  if (found == AllEntries().end()) return nullptr;
  for (const detail::Entry* entry : found->second) {
    // A method may be called from another program, whose twins are not this one's.
    const bool matches = actor_class ? entry->actor_class && *entry->actor_class == *actor_class
                                     : entry->twin == twin;
    if (matches) return entry;
  }
  return nullptr;
}

detail::Hooks::Hooks(const std::type_info& of_class, Check* checker, Reconfigure* reconfigurer,
                     Answer* answerer)
    : replica_class(of_class), check(checker), reconfigure(reconfigurer), answer(answerer) {
  AllHooks().push_back(this);
}

const detail::Hooks* FindHooks(const std::type_info& replica_class) {
  for (const detail::Hooks* hooks : AllHooks()) {
    if (hooks->replica_class == replica_class) return hooks;
  }
  return nullptr;
}

std::string TypeName(const char* mangled) {
  const std::unique_ptr<char, decltype(&std::free)> name(
      abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr), std::free);
  return name ? name.get() : mangled;
}

}  // namespace covey::inline sdk
