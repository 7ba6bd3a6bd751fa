#pragma once

#include <string>
#include <vector>

#include <absl/time/time.h>

#include "covey/internal/serving_store.pb.h"
#include "head/runtime/runtime.h"

namespace covey::head {

// What the parts of the serving controller share.
class ServeContext {
 public:
  // Both must outlive this. `incarnation` is as in ClusterOptions.
  ServeContext(Runtime& runtime, uint64_t incarnation, std::vector<std::string>& log)
      : runtime_(runtime), last_id_{NodeId{incarnation}}, log_(log) {}

  Cluster& cluster() const { return runtime_.context().cluster; }
  ObjectDirectory& objects() const { return runtime_.context().objects; }
  Jobs& jobs() const { return runtime_.context().jobs; }
  Actors& actors() const { return runtime_.actors(); }
  const Mail& mail() const { return runtime_.context().mail; }
  bool is_private() const { return runtime_.context().is_private; }

  // While it is, a worker's silence means nothing.
  bool recovering() const { return runtime_.recovering(); }

  // A new order at the end of what the worker is sent.
  internal::ServingOrder& Tell(NodeId node) const {
    return *runtime_.context().mail.Tell(node).mutable_serving();
  }

  // No other life of a head makes the same, and it names no worker.
  ObjectId NewId() { return last_id_ = last_id_.Plus(1); }

  void Store(const std::string& key, const internal::ServingRecord& record) const {
    runtime_.context().rows.Put(Rows::Kind::kServing, key, [&](internal::RuntimeRecord& row) {
      row.set_serving(record.SerializeAsString());
    });
  }
  void Erase(const std::string& key) const {
    runtime_.context().rows.Erase(Rows::Kind::kServing, key);
  }

  void Sync() const { runtime_.context().rows.Sync(); }

  void Log(std::string line) const { log_.push_back(std::move(line)); }

  // A clock that all but stands still while the head is stalled.
  Instant now;

  // In seconds since 1970.
  double date = 0;

 private:
  Runtime& runtime_;
  ObjectId last_id_;
  std::vector<std::string>& log_;
};

// The workers that can host replicas and are not lost, those that have been in the cluster longest
// first, but those that are shutting down last.
std::vector<const Node*> HostsByAge(const Cluster& cluster);

}  // namespace covey::head
