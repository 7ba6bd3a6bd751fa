#include "head/serve/plans.h"

#include <absl/strings/str_cat.h>
#include <google/protobuf/util/message_differencer.h>

namespace covey::head {
namespace {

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
  if (!context_.is_private()) context_.objects().Preserve(id(), InputsOf(spec().actor()));
}

bool Plan::Matches(const internal::DeploymentSpec& other) const {
  // Only a new start undoes a `user_config`.
  if (other.options().user_config().empty() && !options().user_config().empty()) return false;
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
}

bool Plan::secured() const {
  return present_ && context_.objects().IsSaved(InputsOf(spec().actor())).value_or(false);
}

std::optional<std::string> Plan::FindFailure() const {
  const absl::Status status = context_.objects().IsSaved(InputsOf(spec().actor())).status();
  if (status.ok()) return std::nullopt;
  return absl::StrCat("the head cannot store the code, arguments and files of ", spec().name(),
                      ": ", status.message());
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

void Plans::Sweep() {
  std::erase_if(plans_, [&](const auto& entry) {
    if (entry.second.use_count() > 1) return false;
    context_.objects().ReleaseFor(entry.first);
    context_.Erase(PlanKey(entry.first));
    return true;
  });
}

}  // namespace covey::head
