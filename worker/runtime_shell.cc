#include "worker/runtime_shell.h"

#include <sys/stat.h>

#include <absl/random/random.h>
#include <absl/strings/str_cat.h>

#include "common/text.h"

namespace covey::worker {

RuntimeShell::RuntimeShell(Core& core, std::unique_ptr<Store> store, Executors& executors,
                           HeadLink& link, Event& changed)
    : store_(std::move(store)),
      executors_(executors),
      link_(link),
      peers_(link.peers()),
      changed_(changed),
      runtime_(core, *this, Clock::now(), absl::Uniform<uint64_t>(absl::BitGen())),
      sessions_(Sessions::Create(*this, store_->fd())),
      web_(std::make_unique<WebShell>([this]() -> Gateway& { return Change().gateway(); },
                                      *store_)) {
  executors_.Attach(*this);
}

void RuntimeShell::Close() {
  closing_ = true;
  replied_.NotifyAll();
  store_->Close();
  web_.reset();
  peers_.Close();
  executors_.Close();
  fibers_.Join();
}

Runtime& RuntimeShell::Change() {
  runtime_.SetTime(Clock::now());
  changed_.Notify();
  return runtime_;
}

void RuntimeShell::OnHeadMessage(const internal::HeadMessage& message) {
  const bool had_address = !runtime_.self().address().empty();
  Change().OnHeadMessage(message);
  if (!had_address && !runtime_.self().address().empty()) {
    peers_.Attach(*this, *store_, runtime_.self());
  }
}

int64_t RuntimeShell::StoreResidentBytes() const {
  struct stat info{};
  return fstat(store_->fd(), &info) == 0 ? info.st_blocks * S_BLKSIZE : 0;
}

std::vector<Action> RuntimeShell::Flush() {
  runtime_.SetTime(Clock::now());
  std::vector<Action> actions = runtime_.Flush();
  executors_.OutputWanted();
  return actions;
}

void RuntimeShell::Send(ProcessId process, const internal::ToProcess& message) {
  if (process != kSelf) return sessions_->Send(process, message);
  for (const internal::Reply& reply : message.replies()) replies_[reply.number()] = reply;
  replied_.NotifyAll();
}

void RuntimeShell::Start(ProcessId process, JobId job, const internal::Environment& environment) {
  absl::StatusOr<Fd> socket = sessions_->Open(process);
  if (socket.ok()) return executors_.Start(process, job, environment, *std::move(socket));
  internal::Exit exit;
  exit.set_cause(internal::Exit::NODE_FAULT);
  exit.set_error(ToUtf8(socket.status().message()));
  fibers_.Spawn([this, process, exit] { OnExit(process, exit); });
}

void RuntimeShell::Allocate(uint64_t ticket, BlobId blob, uint64_t size) {
  fibers_.Spawn([this, ticket, blob, size] {
    const absl::StatusOr<uint64_t> offset = store_->Allocate(blob, size);
    if (!closing_) Change().blobs().OnStored(ticket, offset);
  });
}

void RuntimeShell::Open(uint64_t ticket, const internal::Blob& blob) {
  fibers_.Spawn([this, ticket, blob] {
    const absl::StatusOr<uint64_t> offset = store_->Open(blob);
    if (!closing_) Change().blobs().OnStored(ticket, offset);
  });
}

void RuntimeShell::Ask(uint64_t ticket, internal::ExperimentCall call) {
  unasked_.insert(ticket);
  fibers_.Spawn([this, ticket, call = std::move(call)] {
    if (unasked_.erase(ticket) == 0) return;
    std::optional<internal::ExperimentAnswer> answer = link_.Ask(ticket, call);
    if (answer && !closing_) Change().experiments().OnAnswer(ticket, *std::move(answer));
  });
}

void RuntimeShell::CancelAsk(uint64_t ticket) {
  unasked_.erase(ticket);
  link_.CancelAsk(ticket);
}

void RuntimeShell::Listen(uint64_t number, const v1::HttpOptions* options) {
  if (web_) web_->Listen(number, options);
}

void RuntimeShell::Respond(uint64_t ticket, internal::HttpPiece piece, bool is_last) {
  if (web_) web_->server().OnPiece(ticket, std::move(piece), is_last);
}

void RuntimeShell::BreakResponse(uint64_t ticket) {
  if (web_) web_->server().OnBroken(ticket);
}

void RuntimeShell::Upload(ObjectId object, BlobId blob) {
  if (uploads_.empty()) fibers_.Spawn([this] { RunUploads(); });
  uploads_.emplace_back(object, blob);
}

void RuntimeShell::RunUploads() {
  for (; !uploads_.empty(); uploads_.pop_front()) {
    const auto [object, blob] = uploads_.front();
    absl::Status status = store_->Lend(blob);
    if (status.ok()) {
      status = link_.StoreBlob(object, blob, store_->Bytes(blob));
      store_->Unpin(blob);
    }
    if (!status.ok() && !closing_) Change().OnNotUploaded(object, status);
  }
}

void RuntimeShell::OnMessage(ProcessId process, internal::FromProcess& message) {
  if (!closing_ && !Change().processes().OnMessage(process, message).ok())
    sessions_->Close(process);
}

void RuntimeShell::OnClosed(ProcessId process, const absl::Status& why) {
  if (!closing_) Change().processes().OnClosed(process, why);
}

void RuntimeShell::OnOutput(ProcessId process, bool is_error_stream, absl::string_view bytes) {
  Change().OnOutput(process, is_error_stream, bytes);
}

void RuntimeShell::OnExit(ProcessId process, internal::Exit exit) {
  sessions_->Drain(process);
  sessions_->Close(process);
  if (!closing_) Change().processes().OnExit(process, std::move(exit));
}

absl::Status RuntimeShell::ReadAttachment(ObjectId object,
                                          absl::FunctionRef<absl::Status(absl::string_view)> use) {
  const uint64_t number = ++last_request_;
  if (!closing_) Change().blobs().Open(kSelf, number, object);
  while (!closing_ && !replies_.contains(number)) replied_.Wait();
  if (closing_) return absl::CancelledError("the worker is shutting down");

  const internal::Reply reply = std::move(replies_.extract(number).mapped());
  const internal::Value& value = reply.value();
  if (reply.has_failure() || value.has_failure()) {
    return absl::UnavailableError(reply.failure().message() + value.failure().message());
  }
  if (!value.has_blob()) return use(value.data());
  const BlobId blob = BlobId::Of(value.blob().id());
  absl::Status status = use(store_->Bytes(blob));
  Change().blobs().Unpin(kSelf, blob);
  return status;
}

void RuntimeShell::OnParcels(const internal::Peer& from, const ReliableStream::Parcels& parcels) {
  if (!closing_) Change().OnParcels(from, parcels);
}

void RuntimeShell::TakeParcels(NodeId node, ReliableStream::Parcels& parcels) {
  runtime_.TakeParcels(node, parcels);
}

}  // namespace covey::worker
