#include "head/serve/gateway.h"

#include <algorithm>

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

#include "common/serve_options.h"

namespace covey::head {
namespace {

constexpr char kGatewayKey[] = "gateway";

// Time for a worker to try again, since whatever has the port may be letting go of it.
constexpr Duration kPatienceWithPorts = std::chrono::milliseconds(1200);

}  // namespace

Gateway::Gateway(ServeContext& context)
    : context_(context), number_(Raw(context.NewId().node) / 2) {}

void Gateway::Open(v1::HttpOptions options) {
  const bool works = record_.has_options() && !record_.closing() && Listens();
  record_.clear_closing();
  if (!record_.has_options() ||
      options.SerializeAsString() != record_.options().SerializeAsString()) {
    if (works) *record_.mutable_former() = record_.options();
    *record_.mutable_options() = std::move(options);
    changed_ = options_changed_ = true;
  }
  Store();
}

void Gateway::OpenWithDefaults() {
  Open(record_.has_options() && !record_.closing() ? record_.options()
                                                   : *Completed(v1::HttpOptions()));
}

void Gateway::Confirm() {
  if (!record_.has_former()) return;
  record_.clear_former();
  Store();
}

void Gateway::FallBack() {
  if (!record_.has_former()) return;
  *record_.mutable_options() = record_.former();
  changed_ = options_changed_ = true;
  Confirm();
}

void Gateway::AskToClose() {
  record_.set_closing(record_.has_options());
  Store();
}

void Gateway::CloseIfAsked() {
  if (!record_.closing()) return;
  record_.Clear();
  changed_ = options_changed_ = true;
  Store();
}

void Gateway::Store() {
  if (!record_.has_options()) return context_.Erase(kGatewayKey);
  internal::ServingRecord row;
  *row.mutable_gateway() = record_;
  context_.Store(kGatewayKey, row);
}

void Gateway::Set(const std::string& application, const internal::Entrance& entrance,
                  std::vector<Route> routes) {
  Published next;
  if (!entrance.route_prefix().empty()) {
    next = {entrance.route_prefix(), absl::StrCat(application, "/", entrance.ingress())};
  }
  Published& last = applications_[application];
  changed_ |= next.route_prefix != last.route_prefix || next.ingress != last.ingress;
  for (Route& route : routes) {
    const auto old = last.routes.extract(route.deployment());
    if (!old || old.mapped().SerializeAsString() != route.SerializeAsString()) Broadcast(route);
    next.routes[route.deployment()].Swap(&route);
  }
  for (const auto& [deployment, route] : last.routes) {
    Route gone;
    gone.set_deployment(deployment);
    Broadcast(gone);
  }
  last = std::move(next);
  if (last.routes.empty() && last.route_prefix.empty()) applications_.erase(application);
}

void Gateway::Broadcast(const Route& route) const {
  for (const auto& [node, worker] : workers_) {
    if (worker.first != 0) *context_.Tell(node).mutable_route() = route;
  }
}

void Gateway::OnNews(NodeId node, const internal::ServingNews::Gateway& news) {
  const auto found = workers_.find(node);
  if (found == workers_.end()) return;
  Worker& worker = found->second;
  if (worker.first == 0 || news.number() < worker.first || news.number() > number_) return;
  worker.answered = std::max(worker.answered, news.number());
  if (news.number() < worker.duty_since) return;
  if (worker.error.empty()) worker.failing_since = context_.now;
  worker.address = news.address();
  worker.error = news.error();
}

void Gateway::OnNodeLost(NodeId node) {
  workers_.erase(node);
  syncs_.erase(node);
}

uint64_t Gateway::Mark() {
  changed_ = true;
  return number_ + 1;
}

bool Gateway::IsPast(uint64_t mark) const {
  return mark <= number_ && absl::c_all_of(workers_, [&](const auto& entry) {
           const Worker& worker = entry.second;
           return worker.first == 0 || worker.first > mark || worker.answered >= mark;
         });
}

std::vector<NodeId> Gateway::ChooseListeners() const {
  const v1::HttpOptions::Location location = record_.options().location();
  if (!record_.has_options() || location == v1::HttpOptions::DISABLED) return {};
  std::vector<NodeId> listeners;
  for (const Node* host : HostsByAge(context_.cluster())) {
    listeners.push_back(host->id());
    if (location == v1::HttpOptions::ONE_NODE) break;
  }
  std::ranges::sort(listeners);
  return listeners;
}

void Gateway::Publish() {
  const std::vector<NodeId> listeners = ChooseListeners();
  ++number_;
  for (auto& [node, worker] : workers_) {
    const bool listens = std::ranges::binary_search(listeners, node);
    if (changed_ || worker.first == 0 || listens != worker.listens) Order(node, worker, listens);
  }
  changed_ = options_changed_ = false;
  std::erase_if(syncs_, [&](const auto& sync) {
    if (!workers_.contains(sync.first)) return false;
    context_.Tell(sync.first).set_synced(sync.second);
    return true;
  });
}

void Gateway::Order(NodeId node, Worker& worker, bool listens) {
  const bool is_new = worker.first == 0;
  if (is_new) worker.first = number_;
  if (is_new || options_changed_ || listens != worker.listens) {
    worker = {worker.first, number_, worker.answered, listens};
  }
  internal::ServingOrder::Gateway order;
  order.set_number(number_);
  if (record_.has_options()) *order.mutable_options() = record_.options();
  order.set_listens(listens);
  order.set_completes_routes(is_new);
  for (const auto& [name, application] : applications_) {
    if (!application.route_prefix.empty()) {
      (*order.mutable_deployments())[application.route_prefix] = application.ingress;
    }
    if (!is_new) continue;
    for (const auto& [key, route] : application.routes)
      *context_.Tell(node).mutable_route() = route;
  }
  *context_.Tell(node).mutable_gateway() = std::move(order);
}

bool Gateway::Listens() const {
  if (options_changed_) return false;
  return ChooseListeners().empty() ||
         absl::c_any_of(workers_, [](const auto& entry) { return !entry.second.address.empty(); });
}

std::optional<std::string> Gateway::Deafness() const {
  if (options_changed_ || context_.recovering()) return std::nullopt;
  std::optional<std::string> why;
  for (const auto& [node, worker] : workers_) {
    if (!worker.listens) continue;
    if (worker.error.empty() || context_.now - worker.failing_since < kPatienceWithPorts) {
      return std::nullopt;
    }
    why = absl::StrCat("no worker can take HTTP requests. On ",
                       context_.cluster().members().nodes().at(node).name(), ": ", worker.error);
  }
  return why;
}

void Gateway::Describe(v1::ServeStatus& status) const {
  if (record_.has_options()) *status.mutable_http() = record_.options();
  for (const Node* host : HostsByAge(context_.cluster())) {
    const auto found = workers_.find(host->id());
    if (found == workers_.end() || !found->second.listens) continue;
    const Worker& worker = found->second;
    v1::ServeStatus::Listener& listener = *status.add_listeners();
    listener.set_node(host->name());
    listener.set_address(worker.address);
    const bool silent = worker.address.empty() && worker.error.empty();
    listener.set_error(silent ? "it has yet to answer" : worker.error);
  }
}

}  // namespace covey::head
