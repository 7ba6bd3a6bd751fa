// Serves a C++ class, to handles and over HTTP. See docs/cpp.md.
//
//   struct Model {
//     explicit Model(double slope);
//     double Predict(double x) const;
//   };
//
//   covey::serve::Handle<Model> model = covey::serve::Deploy<Model>({.replicas = 2}, 3.0).value();
//   absl::StatusOr<double> y = covey::Get(model.Call<&Model::Predict>(7));
//
// Each replica is an actor of the class, which may also have these public methods:
//
//   // Run after the constructor, and then each period on a thread of its own, beside the handlers.
//   absl::Status CheckHealth();
//
//   // Gets `user_config`: after the constructor, and between requests each time that it changes.
//   absl::Status Reconfigure(const std::string& json);
//
//   // One of these takes the requests to `route_prefix`. An error gives 500, and a line in the
//   log. absl::StatusOr<Response> HandleHttp(const Request& request); absl::Status HandleHttp(const
//   Request& request, Stream& stream);
//
// They may leave out the status, and throw instead. CallIsCancelled tells a handler that its caller
// has left, or that its request has expired.

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "covey/covey.h"
#include "covey/hooks.h"
#include "covey/http.h"
#include "covey/serve_options.h"

namespace covey::inline sdk {
namespace detail {

// For the templates below. A deployment is named as in "APPLICATION/NAME".
Handle SubmitRequest(const Entry& method, const std::string& deployment,
                     const Arguments& arguments);
absl::StatusOr<std::string> Deploy(const Construction& construction, const Hooks& hooks,
                                   const serve::Options& options);
absl::StatusOr<std::string> FindDeployment(const std::string& name);

}  // namespace detail

namespace serve {

// The name of a deployment whose replicas are of class `Class`. It holds nothing, and works in any
// process of the cluster, for as long as something is deployed under that name. It may be an
// argument, a result, a stored value or part of a checkpoint.
template <typename Class>
class Handle {
 public:
  // Refers to nothing.
  Handle() = default;

  // As Actor::Call, on the replica that is least busy, so calls may start in any order. The result
  // fails with RESOURCE_EXHAUSTED at once if the queue is full, with DEADLINE_EXCEEDED after
  // `request_timeout`, and with UNAVAILABLE if the deployment is gone.
  template <auto kMethod, typename... Args>
  auto Call(const Args&... args) const {
    using Signature = detail::SignatureOf<kMethod>;
    static_assert(std::is_base_of_v<typename Signature::Owner, Class>,
                  "covey: this is not a method of the deployment's class");
    return Ref<typename Signature::Result>(detail::SubmitRequest(
        detail::kMethodEntry<Class, kMethod>, deployment_, Signature::Encode(args...)));
  }

  // As Actor::Export.
  template <auto... kMethods>
  static void Export() {
    Actor<Class>::template Export<kMethods...>();
  }

  bool operator==(const Handle&) const = default;

  // For Covey's own templates.
  explicit Handle(std::string deployment) : deployment_(std::move(deployment)) {}
  const std::string& deployment() const { return deployment_; }

 private:
  std::string deployment_;
};

// Starts replicas, with these arguments for their constructors, and waits until they take requests.
// They outlive this program, until Delete or the end of the cluster.
//
// It replaces what has the same name. Replicas that would be the same are kept, and get the new
// options. If the new ones do not start, the error has the cause, and the old ones go on serving.
template <typename Class, typename... Args>
absl::StatusOr<Handle<Class>> Deploy(const Options& options, const Args&... args) {
  absl::StatusOr<std::string> deployment =
      detail::Deploy(detail::Construct<Class>(args...), detail::kHooks<Class>, options);
  if (!deployment.ok()) return deployment.status();
  return Handle<Class>(*std::move(deployment));
}

// NOT_FOUND if nothing has this name. If it is of another class, each call fails and says so.
template <typename Class>
absl::StatusOr<Handle<Class>> Find(const std::string& name) {
  absl::StatusOr<std::string> deployment = detail::FindDeployment(name);
  if (!deployment.ok()) return deployment.status();
  return Handle<Class>(*std::move(deployment));
}

// Sets how the workers take HTTP requests, and waits until they listen. Without it, the first
// deployment that has a route starts them with the defaults.
absl::Status Start(const HttpOptions& options = {});

// Waits until its replicas have finished their requests, and their destructors have run.
absl::Status Delete(const std::string& name);

// Deletes every application in the cluster, and ends HTTP.
absl::Status Shutdown();

// The parts of Status. proto/covey/v1/serve.proto names the states, and says what the fields mean.

struct ReplicaStatus {
  std::string name;
  std::string state;
  std::string reason;
  std::string version;
  std::string node;
  int pid = 0;
};

struct Latency {
  absl::Duration p50;
  absl::Duration p90;
  absl::Duration p99;
};

struct RequestCounts {
  int64_t answered = 0;
  int64_t failed = 0;
  int64_t refused = 0;
  int64_t expired = 0;
  int64_t cancelled = 0;
};

struct DeploymentStatus {
  std::string state;
  std::string last_change;
  int target_replicas = 0;
  std::vector<ReplicaStatus> replicas;
  int64_t queued = 0;
  int64_t ongoing = 0;
  std::optional<Latency> latency;
  RequestCounts counts;
};

struct ApplicationStatus {
  std::string state;
  std::string reason;
  std::string route_prefix;

  // What Deploy makes has one, with the application's own name.
  std::map<std::string, DeploymentStatus> deployments;
};

struct Listener {
  std::string node;

  // HOST:PORT, or else why it does not listen.
  std::string address;
  std::string error;
};

struct ServeStatus {
  std::map<std::string, ApplicationStatus> applications;
  std::vector<Listener> listeners;
};

// Of all that the cluster serves, in any language.
absl::StatusOr<ServeStatus> Status();

}  // namespace serve

template <typename Class>
struct Codec<serve::Handle<Class>> {
  static void Write(Writer& writer, const serve::Handle<Class>& handle) {
    writer.Write(handle.deployment());
  }
  static serve::Handle<Class> Read(Reader& reader) {
    return serve::Handle<Class>(reader.Read<std::string>());
  }
};

}  // namespace covey::inline sdk
