#include "tests/unit/worker_runtime/bench.h"

#include <absl/strings/str_cat.h>
#include <gtest/gtest.h>

#include "common/protocol.h"
#include "tests/support/proto.h"

namespace covey::worker {

Bench::Bench()
    : core(Proto<internal::NodeInfo>("id: 1 total { cpu: 20000 gpu: 10000 } gpus: 'a'"), {}),
      runtime(core, *this, now, 1) {
  core.SetDate(absl::FromUnixSeconds(1000), now);
  Connect();
}

// Each time, the head is a new one.
void Bench::Connect() {
  core.OnConnected();
  stream_ = ReliableStream(++session_);
  Hear(absl::StrCat("welcome { node_name: 'n1' heartbeat_ms: 1000 address: 'n1:1' membership: 1 ",
                    "session: ", session_, "}"));
}

void Bench::Disconnect() {
  core.OnDisconnected();
  Settle();
}

void Bench::Hear(const std::string& head_message) {
  Deliver(Proto<internal::HeadMessage>(head_message));
  Settle();
}

void Bench::Deliver(internal::HeadMessage message) {
  message.set_number(++last_number_);
  runtime.OnHeadMessage(message);
}

LeaseId Bench::Start(internal::Launch launch, const std::string& grant) {
  last_lease_ = LeaseId{Raw(last_lease_) + 1};
  launch.set_grace_ms(5000);
  internal::HeadMessage message;
  internal::StartLease& start = *message.add_starts();
  start.set_lease(Raw(last_lease_));
  *start.mutable_grant() = Proto<internal::Grant>("amounts { cpu: 10000 } " + grant);
  *start.mutable_launch() = std::move(launch);
  Deliver(message);
  Settle();
  return last_lease_;
}

LeaseId Bench::StartCommand(const std::string& launch) {
  return Start(Proto<internal::Launch>(launch), "");
}

LeaseId Bench::StartTrial(const std::string& trial, const std::string& launch,
                          const std::string& grant) {
  auto hosting = Proto<internal::Hosting>(
      "origin { job { id: 7 } owner: 7 depth: 1 } trial { program { call { name: 'train' } } }");
  hosting.mutable_trial()->MergeFrom(Proto<internal::Hosting::Trial>(trial));
  auto whole = Proto<internal::Launch>(launch);
  whole.set_hosting(hosting.SerializeAsString());
  const LeaseId lease = Start(std::move(whole), grant);
  if (greets && ProcessOf(lease).got.calls_size() == 1) Hello(process_of.at(lease));
  return lease;
}

LeaseId Bench::StartActor(const std::string& spec) {
  internal::Launch launch;
  launch.set_hosting(
      Proto<internal::Hosting>("origin { job { id: 7 } owner: 7 depth: 1 } actor {" + spec + "}")
          .SerializeAsString());
  const LeaseId lease = Start(std::move(launch), "");
  Hello(process_of.at(lease));
  return lease;
}

void Bench::Tell(const std::string& item) {
  stream_.Push(Proto<internal::FromHeadItems>("items {" + item + "}").SerializeAsString());
  internal::HeadMessage message;
  stream_.TakeParcels(*message.mutable_parcels());
  Deliver(std::move(message));
  Settle();
}

void Bench::Stop(LeaseId lease, bool force) {
  Hear(absl::StrCat("stops { lease: ", Raw(lease), " force: ", force ? "true" : "false", "}"));
}

void Bench::Direct(LeaseId lease, const std::string& directive) {
  Hear(absl::StrCat("directives { key: ", Raw(lease), " value {", directive, "} }"));
}

void Bench::Print(LeaseId lease, const std::string& text) {
  core.OnOutput(lease, text, now);
  Settle();
}

void Bench::EndCommand(LeaseId lease, const std::string& exit) {
  core.OnTreeGone(lease, Proto<internal::Exit>(exit));
  runtime.OnExit(lease, Proto<internal::Exit>(exit));
  Settle();
}

void Bench::Packed(LeaseId lease, int upload, const absl::Status& status) {
  core.OnPacked(lease, upload, status, now);
  Settle();
}

void Bench::Uploaded(LeaseId lease, int upload, const absl::Status& status) {
  core.OnUploaded(lease, upload, status, now);
  Settle();
}

void Bench::Say(ProcessId process, internal::FromProcess message) {
  EXPECT_TRUE(runtime.processes().OnMessage(process, message).ok());
  Settle();
}

void Bench::Say(LeaseId lease, const std::string& message) {
  Say(process_of.at(lease), Proto<internal::FromProcess>(message));
}

void Bench::Hello(ProcessId process) {
  Say(process, Proto<internal::FromProcess>(
                   absl::StrCat("hello { pid: 100 protocol_version: ", kProtocolVersion, "}")));
}

void Bench::Finish(LeaseId lease, const std::string& result) {
  const internal::Id& call = ProcessOf(lease).got.calls().rbegin()->id();
  Say(lease, absl::StrCat("finish { call {", call.ShortDebugString(), "} results {", result, "}}"));
}

void Bench::Exit(LeaseId lease, const std::string& exit) {
  DrainOutput(process_of.at(lease));
  runtime.processes().OnExit(process_of.at(lease), Proto<internal::Exit>(exit));
  Settle();
}

void Bench::Pass(Duration time) {
  for (const Instant end = now + time; now < end;) {
    now = std::min({end, core.NextTick(), runtime.NextFlush()});
    Settle();
  }
}

void Bench::Settle() {
  runtime.SetTime(now);
  core.Tick(now);
  while (RunActions() || TalkToHead()) continue;
  core.CheckInvariants();
  runtime.CheckInvariants();
}

bool Bench::RunActions() {
  const std::vector<Action> actions = runtime.Flush();
  for (const Action& action : actions) {
    const LeaseId lease = action.lease;
    if (action.kind == Action::Kind::kStart && action.launch.hosting().empty()) {
      core.OnStarted(lease, now);
    } else if (action.kind == Action::Kind::kStart) {
      runtime.trials().OnPrepared(lease, "/own", action.launch.from_checkpoint() ? "/saved" : "");
    } else if (action.kind == Action::Kind::kSave) {
      saved[lease].push_back({action.upload, action.path});
    } else if (action.kind == Action::Kind::kEnd) {
      core.OnTreeGone(lease, action.exit);
      runtime.OnExit(lease, action.exit);
    } else {
      terminated.insert(lease);
    }
  }
  return !actions.empty();
}

bool Bench::TalkToHead() {
  const std::optional<internal::WorkerMessage> message = runtime.TakeHeadMessage();
  if (message) {
    if (message->has_heartbeat()) heartbeat = message->heartbeat();
    for (const internal::Parcel& parcel : message->parcels()) {
      internal::ToHeadItems items;
      if (!stream_.Accept(parcel) || !items.ParseFromString(parcel.payload())) continue;
      told.insert(told.end(), items.items().begin(), items.items().end());
    }
    for (const internal::LeaseReport& report : message->reports()) {
      Heard& lease = heard[LeaseId{report.lease()}];
      if (report.sequence() == lease.next_sequence) {
        ++lease.next_sequence;
        lease.log += report.log();
        lease.reports.insert(lease.reports.end(), report.metrics().begin(), report.metrics().end());
        if (report.has_exit()) lease.exit = report.exit();
      }
      internal::Ack& ack = *acks_.add_acks();
      ack.set_lease(report.lease());
      ack.set_next_sequence(lease.next_sequence);
    }
  }
  if (!acknowledges || acks_.acks().empty()) return message.has_value();
  Deliver(std::exchange(acks_, {}));
  return true;
}

void Bench::Send(ProcessId process, const internal::ToProcess& message) {
  internal::ToProcess& got = processes[process].got;
  if (message.has_assignment()) {
    process_of[last_lease_] = process;
    got.clear_assignment();
  }
  got.MergeFrom(message);
}

void Bench::Respond(uint64_t ticket, internal::HttpPiece piece, bool is_last) {
  std::string& response = responses[ticket];
  if (piece.status() != 0) absl::StrAppend(&response, piece.status());
  absl::StrAppend(&response, " ", piece.body(), is_last ? " end" : "");
}

void Bench::DrainOutput(ProcessId process) {
  const std::string bytes = std::exchange(processes.at(process).unread_output, {});
  if (!bytes.empty()) runtime.OnOutput(process, false, bytes);
}

}  // namespace covey::worker
