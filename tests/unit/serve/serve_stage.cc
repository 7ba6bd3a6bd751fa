#include "tests/unit/serve/serve_stage.h"

#include <algorithm>

#include <absl/strings/str_cat.h>
#include <gtest/gtest.h>

#include "tests/support/proto.h"

namespace covey::head {

internal::DeploymentSpec Version(const std::string& name, const std::string& fingerprint,
                                 const std::string& options, const Amounts& each) {
  internal::DeploymentSpec spec;
  spec.set_name(name);
  spec.set_fingerprint(fingerprint);
  *spec.mutable_options() = Proto<v1::DeploymentOptions>(options);
  spec.mutable_options()->set_version(fingerprint);
  *spec.mutable_actor()->mutable_shape() = Wants(each);
  return spec;
}

ServeStage::ServeStage(const std::vector<Amounts>& nodes, bool is_private) : Stage({}, is_private) {
  on_heard = [this](int node, const internal::FromHead& item) {
    if (item.has_serving()) OnOrder(node, item.serving());
  };
  on_new_session = [this](int node) { SayAgain(node); };
  for (const Amounts& resources : nodes) AddNode(resources);
  driver_ = StartJob(AddNode({}, "for_driver: true"));
}

// What workers do.

void ServeStage::OnOrder(int node, const internal::ServingOrder& order) {
  View& view = views_[node];
  if (order.has_route()) {
    internal::ServingOrder::Route& route = view.routes[order.route().deployment()];
    view.changes += route.SerializeAsString() != order.route().SerializeAsString() ? 1 : 0;
    route = order.route();
  } else if (order.has_gateway()) {
    view.gateway = order.gateway();
    if (!slow.contains(node)) AnswerGateway(node);
  } else if (order.has_replica()) {
    OnReplicaOrder(order.replica());
  } else {
    view.synced.push_back(order.synced());
  }
}

void ServeStage::OnReplicaOrder(const internal::ServingOrder::Replica& order) {
  const LeaseId lease{order.lease()};
  Hosted& hosted = hosted_.at(lease);
  hosted.user_config = order.options().user_config();
  hosted.news.set_revision(order.revision());
  hosted.news.set_revision_error(hosted.user_config == bad_config ? "no such setting" : "");
  hosted.draining = order.drain();
  if (order.drain() && !busy) hosted.news.set_drained(true);
  SayOf(lease);
}

void ServeStage::AnswerGateway(int node) {
  const internal::ServingOrder::Gateway& order = views_[node].gateway;
  internal::ServingNews::Gateway& news = *Say(node).mutable_serving()->mutable_gateway();
  news.set_number(order.number());
  if (!order.listens()) return;
  if (order.options().port() == taken_port) return news.set_error("the port is in use");
  news.set_address(absl::StrCat("worker", node, ":", order.options().port()));
}

void ServeStage::CatchUp() {
  for (const int node : std::exchange(slow, {})) AnswerGateway(node);
  Settle();
}

void ServeStage::SayAgain(int node) {
  for (const auto& [lease, process] : processes()) {
    if (process.node == node && hosted_.contains(lease)) SayOf(lease);
  }
  if (node != driver_.node) return;
  for (const ObjectId done : awaited_) done.WriteTo(Say(node).mutable_watch()->mutable_id());
}

void ServeStage::SayOf(LeaseId lease) {
  if (!processes().contains(lease)) return;
  *Say(processes().at(lease).node).mutable_serving()->mutable_replica() = hosted_.at(lease).news;
}

// What the driver does.

internal::Control ServeStage::Request(const std::string& request) {
  internal::Control control;
  *control.mutable_serve() = Proto<internal::ServeRequest>(request);
  NewId(driver_.node).WriteTo(control.mutable_serve()->mutable_done());
  return control;
}

internal::Control ServeStage::Request(const std::vector<internal::DeploymentSpec>& deployments,
                                      const std::string& more) {
  internal::Control control = Request("deploy { name: 'app' }");
  internal::ApplicationSpec& spec = *control.mutable_serve()->mutable_deploy();
  spec.MergeFrom(Proto<internal::ApplicationSpec>(more));
  spec.mutable_deployments()->Assign(deployments.begin(), deployments.end());
  return control;
}

ObjectId ServeStage::Send(const internal::Control& request) {
  const ObjectId done = ObjectId::Of(request.serve().done());
  Hold(driver_.node, done);
  EXPECT_EQ(Ask(driver_, request).failure().message(), "");
  awaited_.insert(done);
  done.WriteTo(Say(driver_.node).mutable_watch()->mutable_id());
  Settle();
  return done;
}

void ServeStage::Launch(const std::vector<internal::DeploymentSpec>& deployments,
                        const std::string& more) {
  const ObjectId done = Deploy(deployments, more);
  for (int second = 0; second < 20 && Outcome(done) == "waiting"; ++second) {
    LoadAll();
    if (Outcome(done) == "waiting") RunFor(1s);
  }
  EXPECT_EQ(Outcome(done), "done");
  Forget(done);
}

std::string ServeStage::Outcome(ObjectId done) const {
  const internal::Value* value = ValueOf(done);
  if (!value) return "waiting";
  return value->has_failure() ? value->failure().message() : "done";
}

void ServeStage::Forget(ObjectId done) {
  awaited_.erase(done);
  Release(driver_.node, done);
}

void ServeStage::Press(const std::string& deployment, int requests, Duration duration) {
  for (Duration past{}; past <= duration; past += 250ms) {
    if (past > Duration()) RunFor(250ms);
    internal::ServingNews::Load& load = *Say(driver_.node).mutable_serving()->mutable_load();
    load.set_deployment("app/" + deployment);
    load.set_queued(requests);
    load.set_request_seconds(past > Duration() ? requests * 0.25 : 0);
    Settle();
  }
}

// What replicas do.

void ServeStage::Tell(const std::string& replica, const std::string& news) {
  const LeaseId lease = LeaseOf(replica);
  const auto [entry, is_new] = hosted_.try_emplace(lease);
  Hosted& hosted = entry->second;
  if (is_new) {
    const internal::ReplicaBrief& brief = ProcessOf(replica).hosting.actor().replica();
    hosted.news.set_lease(Raw(lease));
    hosted.news.set_revision(brief.revision());
    hosted.user_config = brief.options().user_config();
  }
  hosted.news.MergeFrom(Proto<internal::ServingNews::Replica>(news));
  SayOf(lease);
  Settle();
}

void ServeStage::LoadAll() {
  for (const std::string& replica : Running()) {
    if (std::ranges::count(Running(), replica) > 0) Load(replica);
  }
}

void ServeStage::Recover(const std::string& replica) {
  hosted_.at(LeaseOf(replica)).news.clear_sickness();
  hosted_.at(LeaseOf(replica)).news.clear_sick_at_rest();
  Tell(replica);
}

void ServeStage::Crash(const std::string& replica, const std::string& message) {
  internal::Exit exit;
  exit.set_status(1);
  exit.set_death(FailedValue(internal::Failure::ACTOR_DIED, message).SerializeAsString());
  Exit(LeaseOf(replica), exit);
}

// What a test can see.

Names ServeStage::Running() const {
  Names names;
  for (const auto& [lease, process] : processes()) {
    const internal::ActorSpec& actor = process.hosting.actor();
    if (actor.has_replica()) names.push_back(actor.replica().name());
  }
  std::ranges::sort(names);
  return names;
}

Names ServeStage::Draining() const {
  Names names = Running();
  std::erase_if(names, [&](const std::string& name) {
    const auto found = hosted_.find(LeaseOf(name));
    return found == hosted_.end() || !found->second.draining;
  });
  return names;
}

LeaseId ServeStage::LeaseOf(const std::string& replica) const {
  for (const auto& [lease, process] : processes()) {
    if (process.hosting.actor().replica().name() == replica) return lease;
  }
  throw std::out_of_range(replica + " has no process");
}

const Process& ServeStage::ProcessOf(const std::string& replica) const {
  return processes().at(LeaseOf(replica));
}

Names ServeStage::Routed(const std::string& deployment) const {
  const std::string key = "app/" + deployment;
  const auto& routes = view(driver_.node).routes;
  if (!routes.contains(key) || !routes.at(key).has_options()) return {"gone"};
  Names names;
  for (const auto& replica : routes.at(key).replicas()) {
    const Process& process = processes().at(LeaseId{replica.lease()});
    EXPECT_EQ(NodeId{replica.host().node()}, NodeIdOf(process.node));
    EXPECT_EQ(view(process.node).routes.at(key).DebugString(), routes.at(key).DebugString());
    names.push_back(process.hosting.actor().replica().name());
  }
  return names;
}

const std::string& ServeStage::Trouble(const std::string& deployment) const {
  return view(driver_.node).routes.at("app/" + deployment).trouble();
}

const std::string& ServeStage::ConfigOf(const std::string& replica) const {
  return hosted_.at(LeaseOf(replica)).user_config;
}

v1::ApplicationStatus ServeStage::Status() {
  const v1::ServeStatus status = core().DescribeServing();
  const auto found = std::ranges::find(status.applications(), "app", &v1::ApplicationStatus::name);
  return found == status.applications().end() ? v1::ApplicationStatus() : *found;
}

v1::DeploymentStatus ServeStage::Status(const std::string& deployment) {
  const v1::ApplicationStatus status = Status();
  const auto found =
      std::ranges::find(status.deployments(), deployment, &v1::DeploymentStatus::name);
  return found == status.deployments().end() ? v1::DeploymentStatus() : *found;
}

}  // namespace covey::head
