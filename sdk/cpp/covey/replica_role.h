#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <thread>
#include <typeinfo>

#include "covey/hooks.h"
#include "sdk/cpp/client/client.h"

namespace covey::inline sdk {

// What an actor does besides running calls, if it is a replica: it calls the hooks of its class.
// For the thread that takes the calls.
class ReplicaRole {
 public:
  ReplicaRole(client::Client& client, client::Replica& replica)
      : client_(client), replica_(replica) {}

  // Only once the process is to exit. Waits for a check that is running.
  ~ReplicaRole();

  client::Replica& replica() const { return replica_; }

  // The end of the constructor's call: configures the instance, checks it once, and from then on
  // whenever the worker asks. The instance must outlive this.
  absl::Status Start(void* instance, const std::type_info& its_class);

  // As Client::NextCall. Meanwhile it applies any new user_config, so that Reconfigure takes turns
  // with the handlers and needs no lock.
  std::optional<client::Incoming> NextRequest();

  // If it succeeds, the call has been finished.
  absl::Status AnswerHttp(const internal::Call& call, absl::string_view body);

 private:
  absl::Status Check();
  absl::Status Reconfigure(const std::string& json);

  // The bodies of the two threads.
  void RunChecks();
  void TakeConfigs();

  client::Client& client_;
  client::Replica& replica_;
  void* instance_ = nullptr;
  const detail::Hooks* hooks_ = nullptr;

  // The flag hands the text from one thread to the other. No other comes until it has been applied.
  std::string new_config_;
  std::atomic<bool> has_new_config_ = false;

  std::thread checks_;
  std::thread configs_;
};

// Logs the error of an HTTP request, and says what kind of failure its call is to have.
internal::Failure::Kind ReportHttpError(const internal::HttpRequest& request,
                                        const absl::Status& error);

}  // namespace covey::inline sdk
