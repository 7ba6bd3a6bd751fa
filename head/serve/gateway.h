#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "head/serve/context.h"

namespace covey::head {

// What every worker is told of routes and of HTTP, and what each has answered.
class Gateway {
 public:
  using Route = internal::ServingOrder::Route;

  // `context` must outlive this.
  explicit Gateway(ServeContext& context);

  // Turns HTTP on, with options that have their defaults filled in. The second leaves it as it is
  // if it is on.
  void Open(v1::HttpOptions options);
  void OpenWithDefaults();

  // Call once a worker listens, or else once none can: then the options that worked last are back.
  void Confirm();
  void FallBack();

  // HTTP is to end at the next CloseIfAsked, unless it is opened again first.
  void AskToClose();
  void CloseIfAsked();

  void Restore(internal::GatewayRecord record) { record_ = std::move(record); }

  // All that an application has. Workers are told of changes to routes at once.
  void Set(const std::string& application, const internal::Entrance& entrance,
           std::vector<Route> routes);

  // What workers say: see ToHead.synced and ServingNews.
  void OnSynced(NodeId node) { workers_[node] = {}; }
  void OnNews(NodeId node, const internal::ServingNews::Gateway& news);
  void OnSync(NodeId node, uint64_t number) { syncs_.emplace(node, number); }
  void OnNodeLost(NodeId node);

  // A number for IsPast, which is true once each worker has acted on all up to the next Publish.
  uint64_t Mark();
  bool IsPast(uint64_t mark) const;

  // Greets new workers, tells the others what has changed, and answers each `sync`.
  void Publish();

  // Some worker listens, or none is meant to.
  bool Listens() const;

  // Why none does, once all have tried for a while.
  std::optional<std::string> Deafness() const;

  // Fills in `http` and `listeners`.
  void Describe(v1::ServeStatus& status) const;

 private:
  // One that has synced.
  struct Worker {
    // Numbers of Gateway orders: its first, or 0; the first with its present duty; and the last
    // that it has answered.
    uint64_t first = 0;
    uint64_t duty_since = 0;
    uint64_t answered = 0;

    bool listens = false;
    std::string address;
    std::string error;
    Instant failing_since;
  };

  struct Published {
    std::string route_prefix;
    std::string ingress;
    std::map<std::string, Route> routes;
  };

  void Store();
  void Broadcast(const Route& route) const;
  std::vector<NodeId> ChooseListeners() const;
  void Order(NodeId node, Worker& worker, bool listens);

  ServeContext& context_;
  internal::GatewayRecord record_;
  std::map<std::string, Published> applications_;
  std::map<NodeId, Worker> workers_;
  std::multimap<NodeId, uint64_t> syncs_;

  // Of the last Gateway order. It starts at a random number, since a worker may yet answer the
  // previous head's.
  uint64_t number_;

  // Since the last Publish: anything that every worker must be told, and the options among that.
  bool changed_ = false;
  bool options_changed_ = false;
};

}  // namespace covey::head
