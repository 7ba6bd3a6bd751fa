#include "worker/web_shell.h"

#include <algorithm>

#include <spdlog/spdlog.h>

#include "common/protocol.h"
#include "worker/runtime/http_answers.h"

namespace covey::worker {
namespace {

// The port may be another worker's, from which this one is to take over.
constexpr Duration kListenRetry = std::chrono::milliseconds(500);

constexpr size_t kBytesBetweenYields = 1 << 20;

// Large bodies wait in the store. More than it holds would only go to disk, and in the end fill it.
HttpCapacity CapacityWith(const Store& store) {
  HttpCapacity capacity;
  capacity.submitted_bytes = std::max(capacity.submitted_bytes, store.capacity());
  return capacity;
}

}  // namespace

WebShell::WebShell(std::function<Gateway&()> change, Store& store)
    : change_(std::move(change)),
      store_(store),
      server_(HttpServer::Create(*this, CapacityWith(store))) {
  fibers_.Spawn([this] { KeepListening(); });
}

WebShell::~WebShell() {
  closing_ = true;
  asked_.Notify();
  fibers_.Join();
}

void WebShell::Listen(uint64_t number, const v1::HttpOptions* options) {
  number_ = number;
  options_ = options && !draining_ ? std::optional(*options) : std::nullopt;
  asked_.Notify();
}

bool WebShell::Drain() {
  if (!std::exchange(draining_, true) && options_) Listen(number_, nullptr);
  return !server_->HasConnections();
}

void WebShell::KeepListening() {
  absl::StatusOr<std::string> last = "";
  while (!closing_) {
    const bool is_asked = asked_.Wait(last.ok() ? kNever : Clock::now() + kListenRetry);
    if (closing_) return;
    const uint64_t number = number_;
    const std::optional<v1::HttpOptions> options = options_;
    absl::StatusOr<std::string> address = options ? server_->Listen(*options) : "";
    if (!options || !address.ok()) server_->StopListening();
    if (address != last && address.ok() && options) spdlog::info("serving HTTP on {}", *address);
    if (!closing_ && (is_asked || address != last)) change_().OnListening(number, address);
    last = std::move(address);
  }
}

void WebShell::Submit(uint64_t ticket, internal::HttpRequest request, std::string body) {
  absl::StatusOr<internal::Value> value = internal::Value();
  if (body.size() <= kLargestInlineValue) {
    value->set_data(std::move(body));
  } else {
    value = StoreBody(change_().BodyId(ticket), body);
  }
  if (closing_) return;
  if (!value.ok()) return server_->OnPiece(ticket, AnswerFor(internal::Failure::STORE_FULL), true);
  change_().Submit(ticket, std::move(request), *std::move(value));
}

// In the store it can spill to disk while it waits, and a replica reads it in place.
absl::StatusOr<internal::Value> WebShell::StoreBody(BlobId blob, const std::string& body) {
  COVEY_RETURN_IF_ERROR(store_.Allocate(blob, body.size()).status());
  const absl::Span<char> room = store_.Room(blob);
  for (size_t done = 0; done < body.size(); done += kBytesBetweenYields) {
    if (done > 0) Yield();
    body.copy(room.data() + done, kBytesBetweenYields, done);
  }
  store_.Seal(blob);
  store_.Unpin(blob);
  internal::Value value;
  blob.WriteTo(value.mutable_blob()->mutable_id());
  value.mutable_blob()->set_size(body.size());
  return value;
}

void WebShell::Abandon(uint64_t ticket) {
  if (!closing_) change_().Abandon(ticket);
}

}  // namespace covey::worker
