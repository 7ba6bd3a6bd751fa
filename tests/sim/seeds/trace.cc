#include "tests/sim/seeds/trace.h"

#include <cstdio>
#include <set>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "covey/internal/directory.pb.h"
#include "covey/internal/peer.pb.h"
#include "tests/sim/seeds/fixed_memory.h"
#include "tests/sim/sim_cluster.h"

namespace covey::sim {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::Message;

void BuildReflection(const Descriptor* type, std::set<const Descriptor*>& built) {
  if (!type || !built.insert(type).second) return;
  google::protobuf::MessageFactory::generated_factory()->GetPrototype(type);
  for (int i = 0; i < type->field_count(); ++i) {
    BuildReflection(type->field(i)->message_type(), built);
  }
}

template <typename Items>
std::string Unpacked(const internal::Parcel& parcel) {
  Items items;
  if (!items.ParseFromString(parcel.payload()) || items.items().empty()) return "";
  std::string text = absl::StrCat(" parcel ", parcel.epoch(), "/", parcel.sequence(), ":");
  for (const auto& item : items.items()) absl::StrAppend(&text, " ", item.ShortDebugString());
  return text;
}

// Empty for one that is only a heartbeat or an acknowledgement.
template <typename Items, typename LinkMessage>
std::string Unpacked(LinkMessage message) {
  std::string parcels;
  for (const internal::Parcel& parcel : message.parcels()) parcels += Unpacked<Items>(parcel);
  message.clear_parcels();
  message.clear_number();
  if constexpr (requires { message.clear_heartbeat(); }) {
    if (!message.has_hello()) message.clear_heartbeat();
  } else {
    message.clear_acks();
    for (internal::StartLease& start : *message.mutable_starts()) {
      internal::Hosting hosting;
      if (!hosting.ParseFromString(start.launch().hosting())) continue;
      start.mutable_launch()->set_hosting(hosting.ShortDebugString());
    }
  }
  return message.ByteSizeLong() == 0 ? parcels : " " + message.ShortDebugString() + parcels;
}

std::string InWords(int from, int to, const Message& message) {
  if (from == SimCluster::kHead) {
    return Unpacked<internal::FromHeadItems>(static_cast<const internal::HeadMessage&>(message));
  }
  if (to == SimCluster::kHead) {
    return Unpacked<internal::ToHeadItems>(static_cast<const internal::WorkerMessage&>(message));
  }
  return Unpacked<internal::PeerItems>(static_cast<const internal::Parcel&>(message));
}

void PrintLine(char mark, Instant now, const std::string& text) {
  const std::chrono::duration<double> time = now - SimCluster::kStart;
  absl::FPrintF(stderr, "%c%9.3f %s\n", mark, time.count(), text);
}

}  // namespace

void Trace::Prepare() {
  std::set<const Descriptor*> built;
  for (const Descriptor* type :
       {internal::HeadMessage::descriptor(), internal::WorkerMessage::descriptor(),
        internal::FromHeadItems::descriptor(), internal::ToHeadItems::descriptor(),
        internal::PeerItems::descriptor(), internal::Hosting::descriptor(),
        internal::StoreBatch::descriptor(), v1::ResumeRequest::descriptor()}) {
    BuildReflection(type, built);
  }
  SimCluster::Spec("any", 1, "", /*is_function=*/true).ShortDebugString();
}

void Trace::Note(Instant now, const std::string& text) {
  const Aside aside;
  Add(now, text);
  PrintLine(kNoteMark, now, text);
}

void Trace::OnMessage(Instant now, int from, int to, const Message& message) {
  const Aside aside;
  message.SerializeToString(&buffer_);
  Add(now, buffer_);
  const std::string words = is_full_ ? InWords(from, to, message) : "";
  if (!words.empty())
    PrintLine(' ', now, absl::StrCat(NameOf(from), " > ", NameOf(to), ":", words));
}

void Trace::Add(Instant now, const std::string& bytes) {
  constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;
  digest_ = digest_ * kOdd + std::hash<std::string>()(bytes) + now.time_since_epoch().count();
}

std::string NameOf(int node) {
  return node == SimCluster::kHead ? "head" : absl::StrCat("node ", node + 1);
}

}  // namespace covey::sim
