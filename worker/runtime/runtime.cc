#include "worker/runtime/runtime.h"

#include <absl/strings/str_cat.h>

#include "common/text.h"

namespace covey::worker {
namespace {

using internal::FromHead;
using internal::PeerItem;

constexpr int kTicksInASecond = 2;

}  // namespace

Runtime::Runtime(Core& core, World& world, Instant now, uint64_t seed)
    : parts_(core, world, now,
             [this](const internal::Job& job) { return processes_.AddExecutor(job); }),
      processes_(parts_, seed) {
  Tick();
}

void Runtime::Tick() {
  parts_.timers.After(Duration(std::chrono::seconds(1)) / kTicksInASecond, [this] { Tick(); });
  parts_.waits.Tick();
  parts_.caller.Tidy();
  if (++ticks_ % kTicksInASecond != 0) return;
  parts_.executors.Tidy();
  parts_.objects.Tidy();
  for (const NodeId node : parts_.mail.Tick()) {
    OnPeerGone(node, "its node could not be reached from this one for 30 s", false);
  }
}

std::vector<Action> Runtime::Flush() {
  parts_.timers.RunDue();
  std::vector<Action> for_runner = parts_.trials.TakeEnds();
  for (Action& action : parts_.core.TakeActions()) {
    if (Perform(action)) for_runner.push_back(std::move(action));
  }
  do {
    while (Propagate()) continue;
    parts_.caller.Flush();
  } while (Propagate());
  parts_.replicas.Flush();
  parts_.waits.Flush();
  parts_.handover.Flush();
  parts_.printing.Flush();
  for (const ObjectId id : parts_.objects.Collect()) parts_.caller.actors().Forget(id);
  parts_.core.SetStoredBytes(parts_.objects.stored_bytes());
  parts_.mail.Flush();
  return for_runner;
}

Instant Runtime::NextFlush() const {
  return std::min(parts_.timers.Next(), parts_.caller.router().NextFlush());
}

// Does the runtime's part of it. True if the runner may have one too.
bool Runtime::Perform(Action& action) {
  if (action.kind == Action::Kind::kStart) return action.launch.hosting().empty() || Start(action);
  if (action.kind == Action::Kind::kAnswer) {
    parts_.trials.Answer(action.lease, action.reply);
    return false;
  }
  if (action.kind == Action::Kind::kKill) parts_.trials.Hurry(action.lease);
  const HostedLease* lease = parts_.leases.Find(action.lease);
  if (!lease || action.kind == Action::Kind::kSave) return true;
  const bool kill = action.kind == Action::Kind::kKill;
  const bool is_trial = lease->hosting.has_trial();
  is_trial ? parts_.trials.Stop(action.lease, kill) : parts_.host.Stop(action.lease, kill);
  return is_trial;
}

bool Runtime::Start(Action& action) {
  internal::Hosting hosting;
  if (!hosting.ParseFromString(action.launch.hosting())) {
    internal::Exit exit;
    exit.set_cause(internal::Exit::NODE_FAULT);
    exit.set_error("the head's order is damaged");
    parts_.core.OnExit(action.lease, std::move(exit));
    return false;
  }
  if (!hosting.has_trial()) {
    parts_.host.Start(action.lease, std::move(hosting), action.grant);
    const HostedLease& lease = parts_.leases.at(action.lease);
    if (lease.is_replica()) parts_.printing.Keep(lease.process);
    return false;
  }
  if (!hosting.trial().has_program()) {
    parts_.trials.Retire(action.lease, hosting,
                         std::chrono::milliseconds(action.launch.grace_ms()));
    return false;
  }
  parts_.trials.Expect(action.lease, std::move(hosting), std::move(action.grant));
  return true;
}

// One round of what the parts have left for each other. False if there was nothing.
bool Runtime::Propagate() {
  parts_.mail.TakeOwnItems(own_items_);
  const bool had_items = !own_items_.items().empty();
  for (PeerItem& item : *own_items_.mutable_items()) OnPeerItem(parts_.mail.self(), item);
  own_items_.Clear();
  const auto woken = parts_.objects.TakeWoken();
  for (const auto& [id, waiter] : woken) {
    if (waiter.kind == Objects::Waiter::Kind::kCall) {
      parts_.caller.OnDependencyReady(waiter.number, id);
    } else {
      parts_.blobs.OnReady(waiter.number);
    }
  }
  return had_items || !woken.empty();
}

bool Runtime::IsEmpty() const {
  return processes_.empty() && parts_.trials.empty() && parts_.caller.idle() &&
         parts_.objects.size() == 0;
}

void Runtime::CheckInvariants() const {
  parts_.objects.CheckInvariants();
  parts_.caller.router().CheckInvariants();
}

// Output, and the runner.

void Runtime::OnOutput(ProcessId process, bool is_error_stream, absl::string_view bytes) {
  parts_.printing.OnOutput(process, is_error_stream, bytes);
  const LeaseId lease = parts_.executors.Find(process)->lease;
  if (parts_.trials.IsRunning(lease)) parts_.core.OnOutput(lease, bytes, parts_.timers.now());
}

bool Runtime::WantsOutput(ProcessId process) {
  const LeaseId lease = parts_.executors.Find(process)->lease;
  return parts_.printing.WantsOutput(process) &&
         (!parts_.trials.IsRunning(lease) || parts_.core.WantsOutput(lease));
}

void Runtime::OnWarning(LeaseId lease, absl::string_view text) {
  parts_.core.OnWarning(lease, text, parts_.timers.now());
  if (!parts_.trials.IsRunning(lease)) return;
  parts_.printing.OnOutput(parts_.leases.at(lease).process, true, absl::StrCat(text, "\n"));
}

void Runtime::OnExit(LeaseId lease, internal::Exit exit) {
  parts_.trials.Forget(lease);
  parts_.core.OnExit(lease, std::move(exit));
}

// The head.

void Runtime::OnHeadMessage(const internal::HeadMessage& message) {
  const bool was_welcome = !parts_.core.name().empty();
  parts_.core.OnMessage(message, parts_.timers.now());
  if (!was_welcome && !parts_.core.name().empty()) OnWelcome(message.welcome());
  for (const internal::Parcel& parcel : message.parcels()) {
    internal::FromHeadItems items;
    if (!parts_.mail.head_stream().Accept(parcel) || !items.ParseFromString(parcel.payload()))
      continue;
    for (FromHead& item : *items.mutable_items()) OnHeadItem(item);
  }
}

std::optional<internal::WorkerMessage> Runtime::TakeHeadMessage() {
  ReliableStream& stream = parts_.mail.head_stream();
  std::optional<internal::WorkerMessage> message = parts_.core.TakeMessage(stream.HasParcels());
  if (message && !parts_.core.name().empty()) stream.TakeParcels(*message->mutable_parcels());
  return message;
}

void Runtime::OnWelcome(const internal::Welcome& welcome) {
  Mail& mail = parts_.mail;
  if (self().address().empty()) mail.SetAddress(welcome.address());
  if (welcome.session() == mail.head_stream().epoch()) return mail.head_stream().Rewind();

  if (membership_.value_or(welcome.membership()) != welcome.membership()) {
    const std::string why = "the cluster gave this node up for lost";
    processes_.DismissDrivers(why + ", and ended this program's job");
    // Whoever asked has ended for the head, and a late deploy or kill would undo what came since.
    for (const uint64_t number : parts_.requests.Unanswered()) {
      FromHead::Answer answer;
      answer.set_number(number);
      *answer.mutable_reply()->mutable_failure() =
          FailedValue(internal::Failure::NODE_DIED, why).failure();
      processes_.OnAnswer(answer);
    }
    for (const NodeId node : mail.Peers()) {
      mail.Reset(node);
      OnPeerGone(node, why, false);
    }
  }
  membership_ = welcome.membership();
  mail.StartSession(welcome.session());
  parts_.objects.Resync();
  parts_.handover.Resync();
  parts_.requests.Resync();
  parts_.executors.Resync();
  parts_.host.Resync();
  parts_.replicas.Resync();
  parts_.caller.Resync();
  parts_.waits.Resync();
  internal::ToHead::Synced& synced = *mail.ToHead().mutable_synced();
  for (const JobId job : processes_.Jobs()) synced.add_jobs(Raw(job));
}

void Runtime::OnHeadItem(FromHead& item) {
  Caller& caller = parts_.caller;
  switch (item.item_case()) {
    case FromHead::kReady:
      return parts_.objects.Learn(ObjectId::Of(item.ready().id()), item.ready().value());
    case FromHead::kMake:
      return caller.OnMake(item.make());
    case FromHead::kFree:
      return parts_.objects.OnFree(ObjectId::Of(item.free()));
    case FromHead::kUpload:
      return parts_.world.Upload(ObjectId::Of(item.upload().object()),
                                 BlobId::Of(item.upload().blob()));
    case FromHead::kActor:
      return caller.actors().OnActor(item.actor());
    case FromHead::kRefusal:
      return caller.tasks().OnRefusal(item.refusal());
    case FromHead::kReclaim:
      return caller.tasks().OnReclaim(LeaseId{item.reclaim()});
    case FromHead::kAnswer:
      return processes_.OnAnswer(*item.mutable_answer());
    case FromHead::kJobEnded:
      caller.OnJobEnded(JobId{item.job_ended()});
      return parts_.executors.OnJobEnded(JobId{item.job_ended()});
    case FromHead::kCancel:
      return caller.Cancel(item.cancel());
    case FromHead::kBarrier:
      return parts_.handover.OnBarrier(item.barrier());
    case FromHead::kNodeLost: {
      const NodeId node{item.node_lost().node()};
      parts_.mail.OnNodeLost(node);
      parts_.blobs.OnNodeLost(node);
      OnPeerGone(node, item.node_lost().why(), true);
      return parts_.mail.ToHead().set_flushed(item.node_lost().number());
    }
    case FromHead::kSurvey:
      return parts_.waits.OnSurvey(item.survey());
    case FromHead::kFailWait:
      return parts_.waits.OnFailWait(item.fail_wait());
    case FromHead::kNotice:
      return parts_.printing.Deliver(std::move(*item.mutable_notice()));
    case FromHead::kServing:
      return OnServingOrder(item.serving());
    case FromHead::ITEM_NOT_SET:
      return;
  }
}

void Runtime::OnServingOrder(const internal::ServingOrder& order) {
  if (order.has_route()) parts_.caller.router().OnRoute(order.route());
  if (order.has_gateway()) gateway().OnOrder(order.gateway());
  if (order.has_replica()) parts_.replicas.OnOrder(order.replica());
  if (order.has_synced()) parts_.caller.router().OnSynced(order.synced());
}

void Runtime::OnNotUploaded(ObjectId object, const absl::Status& why) {
  internal::ToHead::NotUploaded& news = *parts_.mail.ToHead().mutable_not_uploaded();
  object.WriteTo(news.mutable_object());
  news.set_why(ToUtf8(why.message()));
}

// Other workers.

void Runtime::OnParcels(const internal::Peer& from, const ReliableStream::Parcels& parcels) {
  const NodeId node{from.node()};
  for (const internal::Parcel& parcel : parcels) {
    Mail::Arrival arrival = parts_.mail.Receive(from, parcel);
    if (arrival == Mail::Arrival::kReset) {
      OnPeerGone(node, absl::StrCat("the link to the worker at ", from.address(), " failed"),
                 false);
      arrival = parts_.mail.Receive(from, parcel);
    }
    if (arrival != Mail::Arrival::kPayload || !peer_items_.ParseFromString(parcel.payload()))
      continue;
    for (PeerItem& item : *peer_items_.mutable_items()) OnPeerItem(node, item);
  }
}

void Runtime::OnLinkBroken(NodeId node) { parts_.mail.Rewind(node); }

void Runtime::TakeParcels(NodeId node, ReliableStream::Parcels& parcels) {
  if (ReliableStream* stream = parts_.mail.FindStream(node)) stream->TakeParcels(parcels);
}

void Runtime::OnPeerGone(NodeId node, const std::string& why, bool is_lost) {
  parts_.caller.OnHostGone(node, why, is_lost);
  parts_.host.OnOriginGone(node, is_lost);
  parts_.handover.OnPeerReset(node);
  parts_.printing.OnPeerGone(node);
}

void Runtime::OnPeerItem(NodeId from, PeerItem& item) {
  Caller& caller = parts_.caller;
  Host& host = parts_.host;
  switch (item.item_case()) {
    case PeerItem::kDispatch:
      return host.OnDispatch(from, *item.mutable_dispatch());
    case PeerItem::kCancel: {
      const internal::Cancel& cancel = item.cancel().cancel();
      if (!host.OnCancel(item.cancel()) || !cancel.recursive()) return;
      return caller.CancelChildren(ObjectId::Of(cancel.object()), cancel.force());
    }
    case PeerItem::kRecall:
      return host.OnRecall(LeaseId{item.recall()});
    case PeerItem::kDismiss:
      return host.OnDismiss(LeaseId{item.dismiss()});
    case PeerItem::kCredit:
      return host.OnCredit(item.credit());
    case PeerItem::kOffer:
      return caller.tasks().OnOffer(from, item.offer());
    case PeerItem::kFinish:
      return caller.OnFinish(from, *item.mutable_finish());
    case PeerItem::kYield:
      return caller.OnYield(from, *item.mutable_yield());
    case PeerItem::kGiveBack:
      return caller.OnGiveBack(from, item.give_back());
    case PeerItem::kEnded:
      return caller.OnEnded(item.ended());
    case PeerItem::kOutput:
      return parts_.printing.OnPeerOutput(from, std::move(*item.mutable_output()));
    case PeerItem::kSettle:
      return parts_.handover.OnSettle(from, item.settle());
    case PeerItem::kSettled:
      return parts_.handover.OnSettled(from, item.settled());
    case PeerItem::ITEM_NOT_SET:
      return;
  }
}

}  // namespace covey::worker
