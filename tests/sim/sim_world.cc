#include "tests/sim/sim_world.h"

#include <csignal>

#include "common/check.h"

namespace covey::sim {

SimWorld::SimWorld(int index, worker::Core& core, SimPrograms& programs, Instant now,
                   std::function<bool(NodeId, BlobId)> has_blob)
    : index_(index),
      programs_(programs),
      has_blob_(std::move(has_blob)),
      runtime_(core, *this, now, core.node().id() * 1000) {}

void SimWorld::StartDriver(const Body& main) {
  processes_[runtime_.processes().AddDriver()] = {
      std::make_unique<SimProcess>(programs_, index_, main), true};
}

void SimWorld::KillDrivers() {
  for (auto& [id, process] : processes_) process.killed |= process.is_driver;
}

void SimWorld::KillExecutor(size_t n) {
  if (processes_.empty()) return;
  Process& process = std::next(processes_.begin(), n % processes_.size())->second;
  process.killed |= !process.is_driver;
}

void SimWorld::Pause(size_t n, Instant until) {
  if (processes_.empty()) return;
  std::next(processes_.begin(), n % processes_.size())->second.paused_until = until;
}

void SimWorld::BreakLinkTo(NodeId node) {
  store_work_.emplace_back([=, this] { runtime_.OnLinkBroken(node); });
}

uint64_t SimWorld::Fetch(const std::string& path, const std::string& body, OnResponse on_response) {
  const uint64_t ticket = ++last_ticket_;
  clients_[ticket] = std::move(on_response);
  store_work_.emplace_back([=, this] {
    internal::HttpRequest request;
    request.set_method("POST");
    request.set_path(path);
    std::optional<internal::HttpPiece> refusal = runtime_.gateway().Screen(request);
    if (refusal) return Respond(ticket, *std::move(refusal), true);
    internal::Value value;
    value.set_data(body);
    runtime_.gateway().Submit(ticket, std::move(request), std::move(value));
  });
  return ticket;
}

void SimWorld::HangUp(uint64_t ticket) {
  if (!clients_.contains(ticket)) return;
  clients_.at(ticket) = nullptr;
  store_work_.emplace_back([=, this] { runtime_.gateway().Abandon(ticket); });
}

void SimWorld::Respond(uint64_t ticket, internal::HttpPiece piece, bool is_last) {
  const auto client = clients_.extract(ticket);
  COVEY_CHECK(client && is_last);
  if (client.mapped()) client.mapped()(piece);
}

bool SimWorld::Run(Instant now) {
  bool busy = std::exchange(stirred_, false) || !store_work_.empty();
  for (const std::function<void()>& work : std::exchange(store_work_, {})) work();
  for (auto& [id, process] : processes_) {
    if (process.paused_until <= now) process.paused_until.reset();
  }
  std::erase_if(processes_, [&](auto& entry) {
    auto& [id, process] = entry;
    if (!process.killed && !process.paused_until) {
      for (internal::FromProcess& message : process.program->Run(now)) {
        COVEY_CHECK(runtime_.processes().OnMessage(id, message).ok());
        busy = true;
      }
    }
    if (!process.killed && !process.program->exit()) return false;
    internal::Exit killed;
    killed.set_signal(SIGKILL);
    if (process.stopped) killed.set_cause(internal::Exit::STOPPED);
    if (process.never_started) {
      killed.Clear();
      killed.set_cause(internal::Exit::NODE_FAULT);
      killed.set_error("cannot fork");
    }
    if (process.is_driver) {
      runtime_.processes().OnClosed(id, absl::UnavailableError(""));
    } else {
      runtime_.processes().OnExit(id, process.program->exit().value_or(killed));
    }
    return busy = true;
  });
  return busy;
}

Instant SimWorld::NextEvent() const {
  Instant next = runtime_.NextFlush();
  for (const auto& [id, process] : processes_) {
    next = std::min(next, process.paused_until.value_or(process.program->wake_time()));
  }
  return next;
}

void SimWorld::Send(ProcessId process, const internal::ToProcess& message) {
  stirred_ = true;
  if (processes_.contains(process)) processes_.at(process).program->Receive(message);
}

void SimWorld::Start(ProcessId process, JobId /*job*/,
                     const internal::Environment& /*environment*/) {
  stirred_ = true;
  processes_[process] = {.program = std::make_unique<SimProcess>(programs_, index_, nullptr),
                         .killed = cannot_start,
                         .never_started = cannot_start};
}

void SimWorld::Kill(ProcessId process) {
  stirred_ = true;
  const auto found = processes_.find(process);
  if (found == processes_.end() || found->second.killed) return;
  found->second.killed = found->second.stopped = true;
}

void SimWorld::Allocate(uint64_t ticket, BlobId blob, uint64_t /*size*/) {
  stirred_ = true;
  store_work_.emplace_back([=, this] {
    if (store_is_full) return runtime_.blobs().OnStored(ticket, absl::ResourceExhaustedError(""));
    COVEY_CHECK(blobs_.emplace(blob, Blob{.pins = 1}).second);
    runtime_.blobs().OnStored(ticket, 0);
  });
}

void SimWorld::Open(uint64_t ticket, const internal::Blob& blob) {
  stirred_ = true;
  store_work_.emplace_back([=, this] {
    const BlobId id = BlobId::Of(blob.id());
    const auto has_it = [&](const internal::Peer& peer) {
      return has_blob_(NodeId{peer.node()}, id);
    };
    if (!HasBlob(id) && store_is_full) {
      return runtime_.blobs().OnStored(ticket, absl::ResourceExhaustedError(""));
    }
    if (!HasBlob(id) && std::none_of(blob.copies().begin(), blob.copies().end(), has_it)) {
      return runtime_.blobs().OnStored(ticket, absl::UnavailableError("no copy could be reached"));
    }
    blobs_[id] = {.pins = blobs_[id].pins + 1, .sealed = true};
    runtime_.blobs().OnStored(ticket, 0);
  });
}

void SimWorld::Upload(ObjectId object, BlobId blob) {
  stirred_ = true;
  store_work_.emplace_back([=, this] {
    if (!HasBlob(blob)) return runtime_.OnNotUploaded(object, absl::NotFoundError("it is gone"));
    ++blobs_.at(blob).pins;
    on_upload(object, blob);
  });
}

void SimWorld::EndUpload(ObjectId object, BlobId blob, const absl::Status& status) {
  Unpin(blob);
  if (!status.ok()) runtime_.OnNotUploaded(object, status);
}

void SimWorld::Listen(uint64_t number, const v1::HttpOptions* options) {
  stirred_ = true;
  store_work_.emplace_back([this, number, address = std::string(options ? "sim:80" : "")] {
    runtime_.gateway().OnListening(number, address);
  });
}

void SimWorld::Unpin(BlobId blob) {
  Blob& stored = blobs_.at(blob);
  COVEY_CHECK(stored.pins > 0);
  if (--stored.pins == 0 && (stored.dropped || !stored.sealed)) blobs_.erase(blob);
}

void SimWorld::Drop(BlobId blob) {
  const auto stored = blobs_.find(blob);
  if (stored == blobs_.end()) return;
  stored->second.dropped = true;
  if (stored->second.pins == 0) blobs_.erase(stored);
}

}  // namespace covey::sim
