#include "cli/view/actors.h"

#include <set>

#include <absl/functional/function_ref.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "cli/view/applications.h"
#include "cli/view/json.h"
#include "cli/view/owners.h"
#include "common/resources.h"
#include "common/text.h"
#include "common/view/layout.h"
#include "common/view/phrases.h"

namespace covey::cli {
namespace {

constexpr size_t kWidestName = 40;
constexpr size_t kWidestReason = 100;

std::string StateOf(const v1::Actor& actor) {
  return absl::AsciiStrToLower(v1::Actor::State_Name(actor.state()));
}

std::string ActorJson(const v1::Actor& actor) {
  return absl::StrCat(
      "\n  ", R"({"id": )", JsonQuote(actor.id()), R"(, "class_name": )",
      JsonQuote(actor.class_name()), R"(, "name": )", TextJson(actor.name()), R"(, "namespace": )",
      TextJson(actor.name_space()), R"(, "detached": )", BoolJson(actor.detached()), R"(, "job": )",
      TextJson(actor.job()), R"(, "state": ")", StateOf(actor), R"(", "reason": )",
      TextJson(actor.reason()), R"(, "node": )", TextJson(actor.node()), R"(, "resources": )",
      AmountsJson(actor.resources()), R"(, "restarts": )", actor.restarts(), "}");
}

// Goes below an owner only if `visit` returns true.
void Walk(const google::protobuf::RepeatedPtrField<v1::Owner>& owners,
          absl::FunctionRef<bool(const v1::Owner&)> visit) {
  for (const v1::Owner& owner : owners) {
    if (visit(owner)) Walk(owner.children(), visit);
  }
}

// The Experiments service answers for these.
bool IsOfAnExperiment(const v1::Owner& owner) {
  return owner.kind() == "experiment" || owner.kind() == "trial";
}

std::string WhyOwners(const Owners& owners) {
  std::vector<std::string> reasons;
  const auto note = [&](const v1::Owner& owner) {
    if (!owner.wait_reason().empty()) reasons.push_back(owner.wait_reason());
    return true;
  };
  for (const v1::Owner* owner : owners) {
    note(*owner);
    Walk(owner->children(), note);
  }
  return reasons.empty() ? "nothing waits to start\n" + FormatOwners(owners)
                         : FormatReasons(reasons);
}

}  // namespace

std::string FormatActors(const v1::ListActorsResponse& list) {
  if (list.actors().empty()) return "there are no actors\n";
  std::vector<Row> rows = {
      {"id", "class", "name", "namespace", "state", "node", "resources", "restarts", "reason"}};
  for (const v1::Actor& actor : list.actors()) {
    rows.push_back({actor.id(), Fit(actor.class_name(), kWidestName),
                    Fit(actor.name(), kWidestName),
                    actor.name().empty() ? "" : Fit(actor.name_space(), kWidestName),
                    StateOf(actor) + (actor.detached() ? ", detached" : ""), actor.node(),
                    actor.resources().empty() ? "" : FormatResources(actor.resources()),
                    absl::StrCat(actor.restarts()), Fit(actor.reason(), kWidestReason)});
  }
  return FormatTable(rows);
}

std::string ActorsJson(const v1::ListActorsResponse& list) {
  return absl::StrCat(R"({"actors": )", ArrayJson(list.actors(), ActorJson, ","), "}\n");
}

std::string Work::Why(const std::string& name) const {
  if (std::string text = WhyServing(serving, name); !text.empty()) return text;
  // The tree has a named actor's name, but not its class.
  std::set<std::string> ids;
  const v1::Actor* last = nullptr;
  for (const v1::Actor& actor : actors.actors()) {
    if (actor.name() != name && actor.class_name() != name &&
        !absl::EqualsIgnoreCase(actor.id(), name)) {
      continue;
    }
    ids.insert(actor.id());
    last = &actor;
  }
  Owners owners;
  Walk(status.owners(), [&](const v1::Owner& owner) {
    const bool meant = owner.name() == name || absl::EqualsIgnoreCase(owner.id(), name) ||
                       ids.contains(owner.id());
    if (!meant || IsOfAnExperiment(owner)) return true;
    owners.push_back(&owner);
    return false;
  });
  if (!owners.empty()) return WhyOwners(owners);
  if (!last) return "";
  // Only an actor that has started since `status` was taken has no reason.
  if (last->reason().empty()) return "nothing waits to start\n";
  return PrintableLines(absl::StripTrailingAsciiWhitespace(last->reason())) + "\n";
}

std::vector<std::string> Work::Names() const {
  std::set<std::string> names;
  for (const v1::Actor& actor : actors.actors()) names.insert({actor.name(), actor.class_name()});
  Walk(status.owners(), [&](const v1::Owner& owner) {
    if (!IsOfAnExperiment(owner)) names.insert(owner.name());
    return true;
  });
  for (const v1::ApplicationStatus& application : serving.applications())
    names.insert(application.name());
  names.erase("");
  return {names.begin(), names.end()};
}

}  // namespace covey::cli
