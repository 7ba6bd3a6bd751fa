#include <unistd.h>

#include <future>

#include <gmock/gmock.h>

#include "common/outbox.h"
#include "tests/support/proto.h"
#include "tests/unit/client/scripted_worker.h"
#include "worker/session/split.h"

namespace covey::client {
namespace {

using internal::FromProcess;
using internal::ToProcess;
using testing::ElementsAre;
using testing::IsEmpty;

// A process that writes bytes of its own choice.
class RawProcess {
 public:
  void Write(absl::string_view bytes) {
    ASSERT_EQ(outbox.Write(bytes), bytes.size());
    if (outbox.MustWake()) Wake();
  }

  void Wake() const { ASSERT_TRUE(WriteAll(socket.fd(), {"\0", 1}).ok()); }

  static std::string Frame(const std::string& text) {
    std::string frame;
    AppendFrame(Proto<FromProcess>(text), 1024, frame);
    return frame;
  }

  Fd end;
  WorkerEnd& worker = WorkerEnd::Open(end);
  FramedSocket socket{std::move(end)};
  Fd file = ReceiveDescriptor();
  OutboxWriter outbox = OutboxWriter::Map(file).value();

 private:
  Fd ReceiveDescriptor() {
    ToProcess empty;
    EXPECT_TRUE(socket.Receive(empty).value());
    return socket.TakeDescriptor();
  }
};

TEST(Sessions, AMessageMayComeAByteAtATime) {
  RawProcess process;
  for (const char byte : RawProcess::Frame("unblock: 300")) {
    EXPECT_THAT(process.worker.Rest(), IsEmpty());
    process.Write({&byte, 1});
  }
  EXPECT_EQ(process.worker.NextText(), "unblock: 300");
}

TEST(Sessions, AMessageLargerThanTheOutboxStreamsThroughIt) {
  Fd socket;
  WorkerEnd& worker = WorkerEnd::Open(socket);
  const auto client = JoinOver(std::move(socket)).value();
  auto call = Proto<internal::Call>("returns: 1");
  for (int i = 0; call.options().size() < 20 * kOutboxBytes; ++i) {
    *call.mutable_options() += std::to_string(i);
  }
  const auto results = client->Submit(call, {});
  EXPECT_TRUE(worker.Next().submit().options() == call.options());
}

TEST(Sessions, AWriterThatWaitsForRoomNoticesThatTheWorkerHasGone) {
  Fd socket;
  WorkerEnd& worker = WorkerEnd::Open(socket);
  const auto client = JoinOver(std::move(socket)).value();
  auto call = Proto<internal::Call>("returns: 1");
  call.set_options(std::string(2 * kOutboxBytes, 'x'));
  std::future<absl::Status> submitted;
  WorkerEnd::Run([&](worker::Sessions& sessions) {
    submitted = std::async([&] { return client->Submit(call, {}).status(); });
    sessions.Close(worker.id());
  });
  EXPECT_EQ(submitted.get().code(), absl::StatusCode::kUnavailable);
}

TEST(Sessions, GarbageEndsThatSessionAlone) {
  RawProcess bystander;

  RawProcess on_socket;
  ASSERT_TRUE(WriteAll(on_socket.socket.fd(), "GET / HTTP/1.1").ok());
  EXPECT_EQ(on_socket.worker.WhyClosed().code(), absl::StatusCode::kDataLoss);

  RawProcess too_large;
  too_large.Write("\xff\xff\xff\xff");
  EXPECT_EQ(too_large.worker.WhyClosed(),
            absl::DataLossError("a message is over the limit of 64 MiB"));

  RawProcess damaged;
  damaged.Write(RawProcess::Frame("unblock: 1") + std::string("\2\0\0\0\xff\xff", 6));
  EXPECT_EQ(damaged.worker.WhyClosed(), absl::DataLossError("a message is damaged"));
  EXPECT_THAT(damaged.worker.Rest(), ElementsAre("unblock: 1"));

  RawProcess scribbler;
  EXPECT_NE(ftruncate(scribbler.file.get(), 0), 0);
  ASSERT_TRUE(WriteAll(scribbler.file.get(), std::string(4096, '\x7f')).ok());
  scribbler.Wake();
  EXPECT_EQ(scribbler.worker.WhyClosed(), absl::DataLossError("its outbox is damaged"));

  bystander.Write(RawProcess::Frame("unblock: 2"));
  EXPECT_EQ(bystander.worker.NextText(), "unblock: 2");
}

TEST(Sessions, AFloodFromOneProcessDoesNotShutOutAnother) {
  RawProcess flooder;
  // The outbox is never empty when the worker has dealt with a message.
  bool flooding = true;
  const std::string frame = RawProcess::Frame("unblock: 1");
  flooder.worker.SetScript([&](FromProcess&) {
    if (flooding) flooder.Write(frame);
    return true;
  });
  WorkerEnd::Run([&](worker::Sessions&) { flooder.Write(frame); });

  RawProcess other;
  other.Write(frame);
  EXPECT_EQ(other.worker.NextText(), "unblock: 1");
  WorkerEnd::Run([&](worker::Sessions&) { flooding = false; });
  flooder.worker.SetScript(nullptr);
}

TEST(Sessions, NothingFollowsACloseByTheListener) {
  RawProcess process;
  process.worker.SetScript([&end = process.worker](FromProcess&) {
    WorkerEnd::Run([&](worker::Sessions& sessions) { sessions.Close(end.id()); });
    return false;
  });
  process.Write(RawProcess::Frame("unblock: 1") + RawProcess::Frame("unblock: 2"));
  EXPECT_EQ(process.worker.NextText(), "unblock: 1");
  EXPECT_THAT(process.worker.Rest(), IsEmpty());
}

TEST(Sessions, AProcessThatDoesNotReadIsBackedUpUntilItDoes) {
  RawProcess process;
  const auto is_backed_up = [&] {
    bool answer = false;
    WorkerEnd::Run([&](worker::Sessions& all) { answer = all.IsBackedUp(process.worker.id()); });
    return answer;
  };
  ToProcess message;
  message.add_outputs()->set_lines(std::string(1000, 'x'));
  int sent = 0;
  for (; !is_backed_up(); ++sent) process.worker.Send(message);

  while (sent > 0) {
    if (process.socket.Receive(message).value()) sent -= message.outputs_size();
  }
  process.worker.WaitForRoom();
  EXPECT_FALSE(is_backed_up());
}

TEST(Split, KeepsTheOrderOfAMessagesParts) {
  std::vector<std::string> pieces;
  worker::Split(Proto<ToProcess>(R"(quit: true
                                    ready { value { data: 'a value that is long' } }
                                    calls { name: 'the first of two calls' }
                                    calls { name: 'and this is the second' })"),
                50, [&](const ToProcess& piece) {
                  ToProcess parsed;
                  ASSERT_TRUE(parsed.ParseFromString(piece.SerializeAsString()));
                  pieces.push_back(parsed.ShortDebugString());
                });
  EXPECT_THAT(pieces,
              ElementsAre(R"(calls { name: "the first of two calls" })",
                          R"(calls { name: "and this is the second" })",
                          R"(ready { value { data: "a value that is long" } } quit: true)"));
}

}  // namespace
}  // namespace covey::client
