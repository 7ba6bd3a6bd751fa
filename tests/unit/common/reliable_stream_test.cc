#include "common/reliable_stream.h"

#include <random>
#include <vector>

#include <gtest/gtest.h>

namespace covey {
namespace {

using Payloads = std::vector<std::string>;

ReliableStream::Parcels Take(ReliableStream& stream) {
  ReliableStream::Parcels parcels;
  stream.TakeParcels(parcels);
  return parcels;
}

// What `to` must act on, of all that `from` has to send.
Payloads Carry(ReliableStream& from, ReliableStream& to) {
  Payloads payloads;
  for (const internal::Parcel& parcel : Take(from)) {
    if (to.Accept(parcel)) payloads.push_back(parcel.payload());
  }
  return payloads;
}

TEST(ReliableStream, AnAnswerCarriesTheAcknowledgementAndElseATickDoes) {
  ReliableStream caller;
  ReliableStream host;
  caller.Push("call");
  EXPECT_EQ(Carry(caller, host), Payloads{"call"});
  EXPECT_FALSE(host.HasParcels());
  host.Push("result");
  EXPECT_EQ(Carry(host, caller), Payloads{"result"});
  EXPECT_EQ(caller.bytes(), 0);
  EXPECT_EQ(host.bytes(), 6);

  caller.Tick();
  EXPECT_EQ(Carry(caller, host), Payloads{});
  EXPECT_EQ(host.bytes(), 0);
  host.Tick();
  EXPECT_FALSE(host.HasParcels());
}

TEST(ReliableStream, SendsAgainAfterThreeSilentTicks) {
  ReliableStream from;
  ReliableStream to;
  from.Push("lost");
  Take(from);
  from.Push("early");
  EXPECT_EQ(Carry(from, to), Payloads{});
  from.Tick();
  from.Tick();
  EXPECT_FALSE(from.HasParcels());
  from.Tick();
  EXPECT_EQ(from.silent_ticks(), 3);
  EXPECT_EQ(Carry(from, to), (Payloads{"lost", "early"}));
  Carry(to, from);
  EXPECT_EQ(from.silent_ticks(), 0);
}

TEST(ReliableStream, IgnoresAnotherEpoch) {
  ReliableStream old(1);
  ReliableStream current(2);
  old.Push("stale");
  EXPECT_EQ(Carry(old, current), Payloads{});
  EXPECT_FALSE(current.HasParcels());
}

TEST(ReliableStream, BoundsWhatIsInFlightAndGoesOnWithNoTick) {
  ReliableStream from;
  ReliableStream to;
  for (int i = 0; i < 10; ++i) from.Push(std::string(1 << 20, 'x'));
  for (const size_t expected : {4, 4, 2}) {
    EXPECT_EQ(Carry(from, to).size(), expected);
    EXPECT_FALSE(from.HasParcels());
    Carry(to, from);
  }
  EXPECT_EQ(from.bytes(), 0);
}

struct End {
  // Takes one parcel off the way: it is lost, arrives, or arrives and will again.
  void ReadBadly(std::mt19937& random) {
    if (on_the_way.empty()) return;
    const auto parcel = on_the_way.begin() + random() % std::min<size_t>(3, on_the_way.size());
    if (random() % 10 > 0 && stream.Accept(*parcel)) received.push_back(parcel->payload());
    if (random() % 10 > 0) on_the_way.erase(parcel);
  }

  ReliableStream stream;
  Payloads sent;
  Payloads received;
  std::vector<internal::Parcel> on_the_way;
};

void Step(End& end, End& other, std::mt19937& random) {
  const uint32_t draw = random() % 100;
  if (draw < 10) {
    end.stream.Push(end.sent.emplace_back(std::to_string(end.sent.size())));
  } else if (draw < 25) {
    for (const internal::Parcel& parcel : Take(end.stream)) other.on_the_way.push_back(parcel);
  } else if (draw < 30) {
    end.stream.Tick();
  } else if (draw < 31) {
    other.on_the_way.clear();
    end.stream.Rewind();
  } else {
    end.ReadBadly(random);
  }
}

TEST(ReliableStream, DeliversOnceAndInOrderOverALinkThatLosesRepeatsAndReorders) {
  for (int seed = 1; seed <= 50; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    End a;
    End b;
    for (int step = 0; step < 1000; ++step) {
      Step(a, b, random);
      Step(b, a, random);
    }
    // A late acknowledgement of some parcels starts the count of silent ticks again.
    for (int tick = 0; tick < 7; ++tick) {
      for (const auto& [from, to] : {std::pair(&a, &b), {&b, &a}}) {
        from->stream.Tick();
        std::ranges::move(Carry(from->stream, to->stream), std::back_inserter(to->received));
      }
    }
    EXPECT_EQ(b.received, a.sent);
    EXPECT_EQ(a.received, b.sent);
    EXPECT_EQ(a.stream.bytes() + b.stream.bytes(), 0);
  }
}

}  // namespace
}  // namespace covey
