#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "head/serve/application.h"
#include "head/serve/rationing.h"

namespace covey::head {

// The head's side of serving: the other end of serving.proto. Events only mark what is to be looked
// at, and Settle then compares what is with what should be. It does no I/O. Not thread-safe: owned
// by the head's core.
class Controller final : public Service {
 public:
  // `runtime` and `log` must outlive this. `incarnation` is as in ClusterOptions.
  Controller(Runtime& runtime, uint64_t incarnation, std::vector<std::string>& log);

  // Call before each event, after Cluster::SetTime.
  void SetTime(absl::Time date);

  // Call it after each Runtime::Settle. False if there was nothing to do.
  bool Settle();

  // See Core.
  v1::ServeStatus Describe() const;
  bool Has(const std::string& name) const { return applications_.contains(name); }
  absl::Status Delete(const std::string& name);

  void CheckInvariants() const;

  // Service.
  void Restore(const std::vector<std::string>& records) override;
  std::optional<Parent> ParentOf(const internal::ActorSpec& replica) override;
  void OnDeath(const Actor& replica) override;
  void OnUnheld(ObjectId id) override { answers_.OnUnheld(id); }
  internal::ControlReply OnRequest(const internal::Origin& origin,
                                   const internal::ServeRequest& request) override;
  void OnNews(NodeId node, const internal::ServingNews& news) override;
  void OnSynced(NodeId node) override;
  void OnNodeLost(NodeId node) override;

 private:
  absl::Status Begin(const internal::Origin& origin, const internal::ServeRequest& request);
  absl::Status Deploy(const internal::Origin& origin, const internal::ApplicationSpec& given);
  void RestoreApplication(internal::ApplicationRecord record);
  bool Ration();
  void AdvanceAnswers();

  Deployment* FindDeployment(const std::string& application, const std::string& deployment);

  // Marks its application too.
  Replica* FindReplica(const internal::ActorSpec& spec);

  ServeContext context_;
  Plans plans_{context_};
  Rationing rationing_{context_};
  Gateway gateway_{context_};
  Answers answers_{context_, gateway_};
  const Application::Parts parts_{context_, plans_, gateway_, answers_};
  std::map<std::string, Application> applications_;

  // What the next Settle is to look at: these applications, or with `all_due_` all, and with
  // `stirred_` at least what belongs to none.
  std::set<std::string> due_;
  bool all_due_ = true;
  bool stirred_ = false;

  // By the cluster's clock: the last event, and when all was last looked at.
  Instant last_event_;
  Instant last_round_;
};

}  // namespace covey::head
