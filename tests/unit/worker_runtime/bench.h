#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "worker/runtime/runtime.h"

namespace covey::worker {

// A worker's core and runtime. The test plays the head, the runner and the processes, and each
// function here carries its event through. Messages are written as text.
class Bench : World {
 public:
  struct Process {
    // All that it was sent, merged.
    internal::ToProcess got;
    std::string unread_output;
    bool killed = false;
    bool has_children = false;
  };

  // What the head has heard of a lease.
  struct Heard {
    std::string log;
    std::vector<v1::Report> reports;
    std::optional<internal::Exit> exit;
    uint64_t next_sequence = 0;
  };

  struct Saved {
    int upload;
    std::string path;
  };

  Bench();

  // The head.
  void Connect();
  void Disconnect();
  void Hear(const std::string& head_message);
  LeaseId StartCommand(const std::string& launch = "");
  LeaseId StartTrial(const std::string& trial = "", const std::string& launch = "",
                     const std::string& grant = "");
  LeaseId StartActor(const std::string& spec);
  void Tell(const std::string& item);
  void Stop(LeaseId lease, bool force = false);
  void Direct(LeaseId lease, const std::string& directive);

  // The runner.
  void Print(LeaseId lease, const std::string& text);
  void EndCommand(LeaseId lease, const std::string& exit = "");
  void Packed(LeaseId lease, int upload, const absl::Status& status = absl::OkStatus());
  void Uploaded(LeaseId lease, int upload, const absl::Status& status = absl::OkStatus());

  // The processes.
  Process& ProcessOf(LeaseId lease) { return processes.at(process_of.at(lease)); }
  void Say(ProcessId process, internal::FromProcess message);
  void Say(LeaseId lease, const std::string& message);
  void Hello(ProcessId process);
  void Finish(LeaseId lease, const std::string& result = "");
  void Exit(LeaseId lease, const std::string& exit = "cause: STOPPED signal: 9");

  void Pass(Duration time);
  void Settle();

  Instant now;
  Core core;
  Runtime runtime;
  std::map<ProcessId, Process> processes;
  std::map<LeaseId, ProcessId> process_of;
  std::map<LeaseId, Heard> heard;
  std::map<LeaseId, std::vector<Saved>> saved;
  std::set<LeaseId> terminated;
  std::map<uint64_t, internal::ExperimentCall> asked;
  internal::Heartbeat heartbeat;
  std::vector<internal::ToHead> told;

  // By ticket: the status, each piece's body, and then "end" or "broken".
  std::map<uint64_t, std::string> responses;
  std::string log;

  // New processes say hello at once, and the head acknowledges reports at once.
  bool greets = true;
  bool acknowledges = true;

 private:
  LeaseId Start(internal::Launch launch, const std::string& grant);
  void Deliver(internal::HeadMessage message);
  bool RunActions();
  bool TalkToHead();

  void Send(ProcessId process, const internal::ToProcess& message) override;
  bool IsBackedUp(ProcessId /*process*/) const override { return false; }
  void Start(ProcessId process, JobId /*job*/,
             const internal::Environment& /*environment*/) override {
    processes[process];
  }
  void Kill(ProcessId process) override { processes.at(process).killed = true; }
  bool HasChildren(ProcessId process) override { return processes.at(process).has_children; }
  void DrainOutput(ProcessId process) override;
  void EndJob(JobId /*job*/) override {}
  void Allocate(uint64_t /*ticket*/, BlobId /*blob*/, uint64_t /*size*/) override {}
  void Open(uint64_t /*ticket*/, const internal::Blob& /*blob*/) override {}
  void Seal(BlobId /*blob*/) override {}
  void Unpin(BlobId /*blob*/) override {}
  void Drop(BlobId /*blob*/) override {}
  void Ask(uint64_t ticket, internal::ExperimentCall call) override {
    asked[ticket] = std::move(call);
  }
  void CancelAsk(uint64_t ticket) override { asked.erase(ticket); }
  void Listen(uint64_t /*number*/, const v1::HttpOptions* /*options*/) override {}
  void Respond(uint64_t ticket, internal::HttpPiece piece, bool is_last) override;
  void BreakResponse(uint64_t ticket) override { responses[ticket] += " broken"; }
  void Upload(ObjectId /*object*/, BlobId /*blob*/) override {}
  void Log(internal::Output output) override { log += output.lines(); }
  void WakePeer(const internal::Peer& /*peer*/) override {}
  void ForgetPeer(NodeId /*node*/) override {}

  LeaseId last_lease_{};
  uint64_t last_number_ = 0;
  uint64_t session_ = 0;
  ReliableStream stream_;
  internal::HeadMessage acks_;
};

}  // namespace covey::worker
