#include "head/serve/plans.h"

#include <algorithm>

#include <absl/strings/str_cat.h>
#include <google/protobuf/util/message_differencer.h>

namespace covey::head {
namespace {

constexpr size_t kKeepers = 2;

std::string PlanKey(ObjectId id) { return "plan " + id.Hex(); }

// Of its inputs, those that are not just references among its arguments.
std::vector<ObjectId> Essentials(const internal::ActorSpec& spec) {
  std::vector<ObjectId> ids;
  for (const auto& attachment : spec.environment().attachments()) {
    ids.push_back(ObjectId::Of(attachment.object()));
  }
  if (spec.constructor().has_code()) ids.push_back(ObjectId::Of(spec.constructor().code()));
  for (const internal::Call::Dependency& dependency : spec.constructor().dependencies()) {
    if (!dependency.has_value()) ids.push_back(ObjectId::Of(dependency.id()));
  }
  return ids;
}

}  // namespace

Plan::Plan(ServeContext& context, internal::PlanRecord record)
    : context_(context), record_(std::move(record)) {
  context_.objects().HoldFor(id(), InputsOf(spec().actor()));
}

bool Plan::Matches(const internal::DeploymentSpec& other) const {
  return spec().fingerprint() == other.fingerprint() &&
         google::protobuf::util::MessageDifferencer::Equivalent(spec().actor().shape(),
                                                                other.actor().shape());
}

void Plan::Safeguard() {
  present_ = true;
  for (const ObjectId essential : Essentials(spec().actor())) {
    const internal::Value* value = context_.objects().Await(essential, 0);
    present_ &= value != nullptr;
    if (value && value->has_failure()) {
      loss_ = absl::StrCat("the code, arguments or files of ", spec().name(),
                           " are lost, so deploy it again: ", value->failure().message());
    }
  }
  if (!present_ || !loss_.empty()) return;
  if (!complete_) complete_ = FindReady();
  if (ready_.empty()) return;

  for (const Node* host : HostsByAge(context_.cluster())) {
    if (keepers_.size() >= kKeepers) break;
    keepers_.try_emplace(host->id());
  }
  for (auto& [node, keeper] : keepers_) {
    if (keeper.objects == ready_.size()) continue;
    keeper = {.order = context_.NewId().serial, .objects = ready_.size()};
    internal::ServingOrder::Copy& copy = *context_.Tell(node).mutable_copy();
    copy.set_number(keeper.order);
    for (const ObjectId object : ready_) object.WriteTo(copy.add_objects());
  }
}

bool Plan::FindReady() {
  bool all = true;
  std::set<ObjectId> seen;
  for (std::vector<ObjectId> ids = InputsOf(spec().actor()); !ids.empty();) {
    const ObjectId object = ids.back();
    ids.pop_back();
    if (!seen.insert(object).second || context_.actors().Find(object)) continue;
    const internal::Value* value = context_.objects().Await(object, 0);
    all &= value != nullptr;
    if (!value) continue;
    ready_.insert(object);
    for (const internal::Id& inner : value->contained()) ids.push_back(ObjectId::Of(inner));
  }
  return all;
}

void Plan::OnCopied(NodeId node, uint64_t number) {
  const auto keeper = keepers_.find(node);
  if (keeper != keepers_.end() && keeper->second.order == number) keeper->second.answered = true;
}

bool Plan::secured() const {
  return present_ &&
         std::ranges::all_of(keepers_, [](const auto& entry) { return entry.second.answered; });
}

std::shared_ptr<const Plan> Plans::Add(internal::PlanRecord record) {
  const ObjectId id = context_.NewId();
  id.WriteTo(record.mutable_id());
  internal::ServingRecord row;
  *row.mutable_plan() = record;
  context_.Store(PlanKey(id), row);
  return plans_[id] = std::make_shared<Plan>(context_, std::move(record));
}

void Plans::Restore(internal::PlanRecord record) {
  const ObjectId id = ObjectId::Of(record.id());
  plans_[id] = std::make_shared<Plan>(context_, std::move(record));
}

std::shared_ptr<const Plan> Plans::Find(const internal::Id& id) const {
  const auto found = plans_.find(ObjectId::Of(id));
  return found == plans_.end() ? nullptr : found->second;
}

void Plans::Safeguard() {
  for (const auto& [id, plan] : plans_) plan->Safeguard();
}

void Plans::OnCopied(NodeId node, uint64_t number) {
  for (const auto& [id, plan] : plans_) plan->OnCopied(node, number);
}

void Plans::OnNodeLost(NodeId node) {
  for (const auto& [id, plan] : plans_) plan->OnNodeLost(node);
}

void Plans::Sweep() {
  std::erase_if(plans_, [&](const auto& entry) {
    if (entry.second.use_count() > 1) return false;
    context_.objects().ReleaseFor(entry.first);
    context_.Erase(PlanKey(entry.first));
    return true;
  });
}

}  // namespace covey::head
