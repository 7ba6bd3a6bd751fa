// One HTTP request in a replica: from its call to what the handler takes, and from what the handler
// gives to the pieces of the response.

#pragma once

#include "covey/hooks.h"
#include "sdk/cpp/client/client.h"

namespace covey::inline sdk {

// It borrows `body`.
serve::Request ToRequest(const internal::HttpRequest& message, absl::string_view body);

// For the thread, or the fiber, that runs the call.
class HttpResponder final : public detail::Responder {
 public:
  HttpResponder(client::Replica& replica, ObjectId call) : replica_(replica), call_(call) {}

  absl::Status Send(const serve::Response& response) override;
  absl::Status Begin(int status, const serve::Headers& headers) override;
  absl::Status Write(std::string_view bytes) override;

  // After the handler has returned. If it succeeds, the call has been finished. It fails if a part
  // could not be sent, even though the handler paid that no heed.
  absl::Status End();

 private:
  enum class State { kSilent, kBegun, kEnded };

  absl::Status SendPart(absl::StatusOr<internal::HttpPiece> head, absl::string_view body,
                        bool is_last);
  void WaitForRoom();

  client::Replica& replica_;
  const ObjectId call_;
  State state_ = State::kSilent;
  absl::Status status_;
};

}  // namespace covey::inline sdk
