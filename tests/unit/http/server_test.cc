#include <sys/resource.h>

#include <string>
#include <vector>

#include "tests/unit/http/fixture.h"

namespace covey {
namespace {

using ::testing::AllOf;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::StartsWith;

testing::Matcher<std::string> IsAnswer(int status, const std::string& end) {
  return AllOf(StartsWith(absl::StrCat("HTTP/1.1 ", status, " ")), EndsWith(end));
}

testing::Matcher<std::string> IsRefusal(int status, const std::string& why) {
  return AllOf(IsAnswer(status, "\n<closed>"), HasSubstr("connection: close"), HasSubstr(why));
}

TEST_F(Ingress, AnswersPipelinedRequestsInOrder) {
  ASSERT_TRUE(Listen().ok());
  TestClient client(address_);
  client.Send(Get("/held") + Post("/b", 2) + "hi\r\n" + Get("/c"));
  const uint64_t ticket = Held();
  EXPECT_EQ(submitted_, 1);
  EXPECT_EQ(last_.client_host(), "127.0.0.1");
  EXPECT_EQ(last_.server_port(), static_cast<uint32_t>(address_.port));
  Give(ticket, "status: 201 body: 'a.'", true);
  EXPECT_THAT(client.Read("a."), IsAnswer(201, "a."));
  EXPECT_THAT(client.Read(".\n"), IsAnswer(200, "/b hi.\n"));
  EXPECT_THAT(client.Read(".\n"), IsAnswer(200, "/c .\n"));
  EXPECT_THAT(client.Send("GET /d HTTP/1.0\r\n\r\n").Read(), IsAnswer(200, "/d .\n<closed>"));
  EXPECT_THAT(credit_, IsEmpty());
}

TEST_F(Ingress, AsksForABodyOnlyIfItIsWanted) {
  ASSERT_TRUE(Listen().ok());
  const std::string expect = "Expect: 100-continue\r\n";
  TestClient client(address_);
  EXPECT_EQ(client.Send(Post("/a", 2, expect)).Read("\r\n\r\n"), "HTTP/1.1 100 Continue\r\n\r\n");
  EXPECT_THAT(client.Send("hi").Read(".\n"), IsAnswer(200, "/a hi.\n"));
  EXPECT_THAT(client.Send(Post("/full", 2, expect)).Read(), IsRefusal(503, "full"));
}

TEST_F(Ingress, DeclinesAtOnceAndSkipsASmallBody) {
  ASSERT_TRUE(Listen().ok());
  TestClient client(address_);
  EXPECT_THAT(client.Send(Post("/full", Get("/inner").size())).Read(".\n"), IsAnswer(503, ".\n"));
  EXPECT_THAT(client.Send(Get("/inner") + Get("/a")).Read(".\n"), IsAnswer(200, "/a .\n"));
  EXPECT_THAT(client.Send(Post("/full", 1 << 20)).Read(), IsRefusal(503, "full"));
  EXPECT_EQ(submitted_, 1);
}

TEST_F(Ingress, AClientThatSendsOnStillSeesItsRefusal) {
  ASSERT_TRUE(Listen("max_body_bytes: 1024").ok());
  const std::string body(8 << 20, 'x');
  EXPECT_THAT(TestClient(address_).Send(Post("/", body.size()) + body).Read(),
              IsRefusal(413, "max_body_bytes"));
  EXPECT_THAT(TestClient(address_).Send("GET /" + body).Read(), IsRefusal(431, "max_header_bytes"));
  EXPECT_THAT(TestClient(address_).Send("?" + body).Read(), IsRefusal(400, "not valid HTTP"));
  EXPECT_EQ(screened_, 0);
}

TEST_F(Ingress, StreamsEachPieceAsItComesAndShowsABreak) {
  ASSERT_TRUE(Listen().ok());
  TestClient client(address_);
  client.Send(Get("/held"));
  uint64_t ticket = Held();
  Give(ticket, "status: 200 body: 'one'", false);
  EXPECT_THAT(client.Read("one\r\n"), IsAnswer(200, "\r\n\r\n3\r\none\r\n"));
  EXPECT_EQ(credit_[ticket], 3U);
  Give(ticket, "body: 'two'", false);
  server_->OnBroken(ticket);
  EXPECT_EQ(client.Read(), "3\r\ntwo\r\n<closed>");

  TestClient old(address_);
  old.Send("GET /held HTTP/1.0\r\n\r\n");
  ticket = Held();
  Give(ticket, "status: 200 body: 'one'", false);
  EXPECT_THAT(old.Read("one"), IsAnswer(200, "\r\n\r\none"));
  server_->OnBroken(ticket);
  EXPECT_EQ(old.Read(), "<reset>");
  EXPECT_THAT(abandoned_, IsEmpty());
}

TEST_F(Ingress, AbandonsAResponseThatCannotBeSent) {
  ASSERT_TRUE(Listen().ok());
  TestClient client(address_);
  client.Send(Get("/held"));
  const uint64_t ticket = Held();
  Give(ticket, "status: 7", false);
  EXPECT_THAT(client.Read("599\n"), IsAnswer(500, "599\n"));
  EXPECT_TRUE(abandoned_.contains(ticket));
  Give(ticket, "body: 'late'", true);
  EXPECT_THAT(client.Send(Get("/a")).Read(".\n"), IsAnswer(200, "/a .\n"));
}

TEST_F(Ingress, NoticesAHangUpAtAnyStage) {
  ASSERT_TRUE(Listen().ok());
  TestClient(address_).Send(Get("/held")).HangUp();
  TestClient(address_).Send(Post("/held", 10) + "half").HangUp();
  RunUntil([&] { return screened_ == 2; });

  for (const std::string first_piece :
       {"", "status: 200 body: 'a.'", "status: 200 content_length: 9 body: 'a.'"}) {
    TestClient client(address_);
    client.Send(Get("/held") + Get("/read"));
    const uint64_t ticket = Held();
    client.Send(Get("/unread"));
    if (!first_piece.empty()) {
      Give(ticket, first_piece, false);
      client.Read("a.");
    }
    client.HangUp();
    RunUntil([&] { return abandoned_.contains(ticket); });
  }
  EXPECT_EQ(submitted_, 3);
}

TEST_F(Ingress, AnswersAClientThatHasOnlyShutItsOwnSide) {
  ASSERT_TRUE(Listen().ok());
  TestClient early(address_);
  early.Send(Get("/a") + Get("/held")).ShutOwnSide();
  Give(Held(), "status: 200 body: 'b'", true);
  EXPECT_THAT(early.Read(".\n"), IsAnswer(200, "/a .\n"));
  EXPECT_THAT(early.Read(), IsAnswer(200, "\r\n\r\nb<closed>"));

  TestClient late(address_);
  late.Send(Get("/held"));
  const uint64_t ticket = Held();
  Give(ticket, "status: 200 body: 'one'", false);
  late.Read("one\r\n");
  late.ShutOwnSide();
  EXPECT_EQ(late.Read("0"), "0");
  Give(ticket, "body: 'two'", true);
  EXPECT_EQ(late.Read(), "3\r\ntwo\r\n0\r\n\r\n<closed>");
  EXPECT_THAT(abandoned_, IsEmpty());
}

TEST_F(Ingress, EndsClientsThatAreSlowOrIdle) {
  ASSERT_TRUE(Listen("slow_client_timeout_s: 0.1 keep_alive_timeout_s: 0.1").ok());
  EXPECT_EQ(TestClient(address_).Read(), "<closed>");
  EXPECT_THAT(TestClient(address_).Send(Get("/a")).Read(), IsAnswer(200, "/a .\n<closed>"));
  EXPECT_THAT(TestClient(address_).Send("GET / HT").Read(), IsRefusal(408, "slow_client_timeout"));
  EXPECT_THAT(TestClient(address_).Send(Post("/", 9) + "half").Read(), IsRefusal(408, "slowly"));

  TestClient deaf(address_);
  deaf.Send(Get("/held"));
  const uint64_t ticket = Held();
  constexpr uint64_t kBytes = 16 << 20;
  server_->OnPiece(ticket, PlainResponse(200, std::string(kBytes, 'x')), false);
  RunUntil([&] { return abandoned_.contains(ticket); });
  EXPECT_GT(credit_[ticket], 0U);
  EXPECT_LT(credit_[ticket], kBytes);
}

TEST_F(Ingress, PastItsConnectionsItClosesAnIdleOneOrRefuses) {
  ASSERT_TRUE(Listen("", {.connections = 2}).ok());
  TestClient first(address_);
  first.Send(Get("/held"));
  const uint64_t ticket = Held();
  TestClient second(address_);
  second.Send(Get("/held"));
  Held();
  EXPECT_THAT(TestClient(address_).Send(Get("/a")).Read(), IsRefusal(503, "many connections"));

  Give(ticket, "status: 200 body: 'a'", true);
  RunUntil(
      [&] { return TestClient(address_).Send(Get("/a")).Read("\r\n") == "HTTP/1.1 200 OK\r\n"; });
  EXPECT_THAT(first.Read(), IsAnswer(200, "a<closed>"));
  EXPECT_THAT(abandoned_, IsEmpty());
}

TEST_F(Ingress, BoundsTheBodiesThatHaveReallyCome) {
  constexpr size_t kBudget = 200 << 10;
  ASSERT_TRUE(Listen("", {.buffered_bytes = kBudget}).ok());
  const std::string body(2 * kBudget, 'x');
  const auto status_line = [&](size_t size) {
    return TestClient(address_).Send(Post("/", size) + body.substr(0, size)).Read("\r\n");
  };
  TestClient hog(address_);
  hog.Send(Post("/", 50 << 20));
  RunUntil([&] { return screened_ == 1; });
  EXPECT_THAT(status_line(kBudget / 2), HasSubstr("200"));

  hog.Send(body.substr(0, kBudget - 1024));
  RunUntil([&] { return absl::StrContains(status_line(kBudget / 2), "503"); });
  EXPECT_THAT(status_line(100), HasSubstr("200"));
  hog.HangUp();
  RunUntil([&] { return absl::StrContains(status_line(body.size()), "200"); });
}

TEST_F(Ingress, ResponsesThatNobodyReadsHaveABoundTogether) {
  constexpr size_t kBudget = 16 << 20;
  ASSERT_TRUE(Listen("", {.buffered_bytes = kBudget}).ok());
  TestClient deaf(address_);
  TestClient second(address_);
  for (TestClient* client : {&deaf, &second}) {
    client->Send(Get("/held"));
    server_->OnPiece(Held(), PlainResponse(200, std::string(kBudget, 'x')), true);
  }
  EXPECT_THAT(second.Read("\r\n"), HasSubstr("503"));
  EXPECT_THAT(TestClient(address_).Send(Get("/a")).Read("\r\n"), HasSubstr("200"));
}

TEST_F(Ingress, TheHeadOfAStreamEndsIt) {
  ASSERT_TRUE(Listen().ok());
  TestClient client(address_);
  client.Send("HEAD /held HTTP/1.1\r\nHost: h\r\n\r\n" + Get("/a"));
  const uint64_t ticket = Held();
  Give(ticket, "status: 200 body: 'and so on'", false);
  EXPECT_THAT(client.Read("\r\n\r\n"), HasSubstr("200"));
  EXPECT_THAT(client.Read(".\n"), IsAnswer(200, "/a .\n"));
  EXPECT_TRUE(abandoned_.contains(ticket));
}

TEST_F(Ingress, WaitsOutALackOfDescriptors) {
  ASSERT_TRUE(Listen().ok());
  TestClient client(address_);
  client.Send(Get("/a"));
  rlimit usual{};
  getrlimit(RLIMIT_NOFILE, &usual);
  const rlimit none = {0, usual.rlim_max};
  setrlimit(RLIMIT_NOFILE, &none);
  for (int i = 0; i < 10; ++i) Yield();
  setrlimit(RLIMIT_NOFILE, &usual);
  EXPECT_EQ(submitted_, 0);
  EXPECT_THAT(client.Read(".\n"), IsAnswer(200, "/a .\n"));
}

TEST_F(Ingress, ABusyClientLeavesOtherFibersTheirTurn) {
  ASSERT_TRUE(Listen().ok());
  constexpr int kRequests = 200;
  std::string requests;
  for (int i = 0; i < kRequests; ++i) requests += Get("/a");
  TestClient client(address_);
  client.Send(requests);
  while (submitted_ < kRequests) {
    const int before = submitted_;
    Yield();
    ASSERT_LE(submitted_ - before, 10);
  }
}

TEST_F(Ingress, StoppingFreesThePortAndFinishesWhatHasBegun) {
  ASSERT_TRUE(Listen().ok());
  const std::string same_port = absl::StrCat("port: ", address_.port);
  TestClient idle(address_);
  idle.Send(Get("/a")).Read(".\n");
  TestClient busy(address_);
  busy.Send(Get("/held"));
  const uint64_t ticket = Held();

  const std::unique_ptr<HttpServer> rival = HttpServer::Create(*this);
  const v1::HttpOptions options = *Completed(Proto<v1::HttpOptions>(same_port));
  EXPECT_EQ(rival->Listen(options).status().message(),
            "cannot serve HTTP on " + address_.ToString() +
                ": the port is in use; stop what uses it, or choose another port");
  server_->StopListening();
  EXPECT_EQ(rival->Listen(options).value_or(""), address_.ToString());
  EXPECT_EQ(idle.Read(), "<closed>");
  Give(ticket, "status: 200 body: 'a'", true);
  EXPECT_THAT(busy.Read(), IsAnswer(200, "connection: close\r\n\r\na<closed>"));
}

TEST_F(Ingress, MovesOnlyForANewAddressAndKeepsItsClients) {
  ASSERT_TRUE(Listen().ok());
  const Address first = address_;
  TestClient client(first);
  client.Send(Get("/a")).Read(".\n");
  ASSERT_TRUE(Listen("max_body_bytes: 1024").ok());
  EXPECT_EQ(address_.port, first.port);
  EXPECT_THAT(TestClient(first).Send(Post("/", 2048)).Read(), IsRefusal(413, "1 KiB"));

  ASSERT_TRUE(Listen(absl::StrCat("host: 'localhost' port: ", first.port)).ok());
  EXPECT_THAT(TestClient(first).Send(Get("/a")).Read(".\n"), IsAnswer(200, "/a .\n"));
  if (Listen("host: '::1'").ok()) {
    EXPECT_THAT(TestClient(address_).Send(Get("/a")).Read(".\n"), IsAnswer(200, "/a .\n"));
    EXPECT_EQ(last_.client_host(), "::1");
  }
  EXPECT_FALSE(TestClient(first).connected());

  client.Send(Get("/held"));
  const uint64_t ticket = Held();
  server_.reset();
  EXPECT_TRUE(abandoned_.contains(ticket));
  EXPECT_EQ(client.Read(), "<reset>");
}

}  // namespace
}  // namespace covey
