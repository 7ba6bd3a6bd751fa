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

bool SimWorld::Run(Instant now) {
  bool busy = std::exchange(stirred_, false) || !store_work_.empty();
  for (const std::function<void()>& work : std::exchange(store_work_, {})) work();
  std::erase_if(processes_, [&](auto& entry) {
    auto& [id, process] = entry;
    if (!process.killed) {
      for (internal::FromProcess& message : process.program->Run(now)) {
        COVEY_CHECK(runtime_.processes().OnMessage(id, message).ok());
        busy = true;
      }
    }
    if (!process.killed && !process.program->exit()) return false;
    internal::Exit killed;
    killed.set_signal(SIGKILL);
    if (process.stopped) killed.set_cause(internal::Exit::STOPPED);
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
  for (const auto& [id, process] : processes_) next = std::min(next, process.program->wake_time());
  return next;
}

void SimWorld::Send(ProcessId process, const internal::ToProcess& message) {
  stirred_ = true;
  if (processes_.contains(process)) processes_.at(process).program->Receive(message);
}

void SimWorld::Start(ProcessId process, JobId /*job*/,
                     const internal::Environment& /*environment*/) {
  stirred_ = true;
  processes_[process].program = std::make_unique<SimProcess>(programs_, index_, nullptr);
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
    if (!HasBlob(id) && std::none_of(blob.copies().begin(), blob.copies().end(), has_it)) {
      return runtime_.blobs().OnStored(ticket, absl::UnavailableError("no copy could be reached"));
    }
    blobs_[id] = {.pins = blobs_[id].pins + 1, .sealed = true};
    runtime_.blobs().OnStored(ticket, 0);
  });
}

void SimWorld::Listen(uint64_t number, const v1::HttpOptions* options) {
  stirred_ = true;
  store_work_.emplace_back([this, number, address = std::string(options ? "sim:80" : "")] {
    runtime_.gateway().OnListening(number, address);
  });
}

void SimWorld::Copy(const internal::ServingOrder::Copy& order) {
  stirred_ = true;
  store_work_.emplace_back([this, number = order.number()] { runtime_.OnCopied(number); });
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
