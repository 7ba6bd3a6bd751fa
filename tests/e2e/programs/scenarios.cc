// The C++ SDK against a real cluster, which must have 2 GPUs and at least 2 CPUs. It is a private
// one if the first argument is "private".

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <iostream>
#include <numeric>
#include <thread>

#include <covey/covey.h>
#include <gmock/gmock.h>

#include "tests/e2e/programs/namesake.h"

namespace {

using ::absl::StatusCode;
using ::covey::Actor;
using ::covey::Get;
using ::covey::Ref;
using ::covey::Spawn;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Inside a test, Run is GoogleTest's.
template <auto kFunction, typename... Args>
auto Task(const Args&... args) {
  return covey::Run<kFunction>(args...);
}

void ExpectError(const absl::Status& status, StatusCode code, const std::string& text) {
  EXPECT_EQ(status.code(), code) << status;
  EXPECT_THAT(std::string(status.message()), HasSubstr(text));
}

template <typename T>
void ExpectError(const Ref<T>& ref, StatusCode code, const std::string& text) {
  if constexpr (std::is_void_v<T>) {
    ExpectError(Get(ref), code, text);
  } else {
    ExpectError(Get(ref).status(), code, text);
  }
}

// A file through which processes signal to each other.
std::string Mark(const std::string& name) {
  return std::filesystem::absolute(name + "." + std::to_string(getpid()));
}

void WaitFor(const std::string& mark) {
  while (!std::filesystem::exists(mark)) covey::Sleep(absl::Milliseconds(5));
}

// True the first time.
bool Claim(const std::string& mark) { return std::filesystem::create_directory(mark); }

int Square(int x) { return x * x; }
std::string Namesake() { return "this one"; }
std::string Greet(const std::string& name, double times) {
  return name + std::string(static_cast<size_t>(times), '!');
}

absl::StatusOr<int> Fibonacci(int n) {
  if (n < 2) return n;
  const Ref<int> a = Task<Fibonacci>(n - 1);
  const Ref<int> b = Task<Fibonacci>(n - 2);
  return Get(a).value() + Get(b).value();
}

std::vector<Ref<int>> SquareLater(const std::vector<Ref<int>>& numbers) {
  std::vector<Ref<int>> squares;
  squares.reserve(numbers.size());
  for (const Ref<int>& number : numbers) squares.push_back(Task<Square>(number));
  return squares;
}

std::vector<double> Ones(size_t count) { return std::vector<double>(count, 1); }
double Sum(const covey::View<double>& numbers) {
  return std::accumulate(numbers.begin(), numbers.end(), 0.0);
}

absl::StatusOr<int> Refuse() { return absl::PermissionDeniedError("not today"); }
void Throw() { throw std::out_of_range("off the end"); }
int PassOn() { return Get(Task<Refuse>()).value(); }
void Die() { raise(SIGKILL); }

int DieOnce(const std::string& mark) { return Claim(mark) ? raise(SIGKILL) : 1; }
absl::Status FailOnce(const std::string& mark) {
  return Claim(mark) ? absl::UnavailableError("not yet") : absl::OkStatus();
}

void SleepForEver(const std::string& mark) {
  Claim(mark);
  covey::Sleep(absl::InfiniteDuration());
}

std::pair<std::vector<std::string>, std::string> Gpus() {
  return {covey::GpuIds(), std::getenv("CUDA_VISIBLE_DEVICES")};
}

class Counter {
 public:
  explicit Counter(int start) : total_(start) {
    if (start < 0) throw std::invalid_argument("a negative start");
  }

  int Add(int n) { return total_ += n; }
  int AddTo(const Actor<Counter>& other) const {
    return Get(other.Call<&Counter::Add>(total_)).value();
  }
  void Throw() const { throw std::runtime_error("total is " + std::to_string(total_)); }
  void Die() const { raise(SIGKILL); }

 private:
  int total_;
};

class Mortal {
 public:
  explicit Mortal(std::string epitaph) : epitaph_(std::move(epitaph)) {}
  ~Mortal() { Claim(epitaph_); }

  void Ping() const {}
  absl::Status Exit() const { return covey::ExitActor(); }

 private:
  std::string epitaph_;
};

class Gate {
 public:
  absl::Status Pass() {
    ++arrived_;
    arrivals_.NotifyAll();
    return opened_.Wait([this] { return open_; });
  }
  absl::Status AwaitArrivals(int count) {
    return arrivals_.Wait([&] { return arrived_ >= count; });
  }
  void Open() {
    open_ = true;
    opened_.NotifyAll();
  }
  absl::Status Exit() const { return covey::ExitActor(); }

  // Waits in Get.
  absl::Status Follow(const std::vector<Ref<void>>& leaders) {
    ++arrived_;
    arrivals_.NotifyAll();
    return Get(leaders);
  }

  // The most calls that have been in here at once.
  int Nap() {
    most_ = std::max(most_, ++napping_);
    covey::Sleep(absl::Milliseconds(2));
    --napping_;
    return most_;
  }

 private:
  covey::ConditionVariable arrivals_;
  covey::ConditionVariable opened_;
  int arrived_ = 0;
  bool open_ = false;
  int napping_ = 0;
  int most_ = 0;
};

TEST(Tasks, ArgumentsConvertAndRefsStandForValues) {
  EXPECT_EQ(Get(Task<Greet>("hello", 2)).value(), "hello!!");
  EXPECT_EQ(Get(Task<Square>(Task<Square>(covey::Put(3)))).value(), 81);
  EXPECT_EQ(Get(Task<Fibonacci>(7)).value(), 13);
}

TEST(Tasks, FunctionsOfTheSameNameInTwoFilesAreToldApart) {
  EXPECT_EQ(Get(Task<Namesake>()).value(), "this one");
  EXPECT_EQ(Get(RunOtherNamesake()).value(), "the other");
}

TEST(Tasks, RefsInsideValuesStayRefsAndKeepTheirObjects) {
  const std::vector<Ref<int>> squares =
      Get(Task<SquareLater>(std::vector{covey::Put(2), Task<Square>(3)})).value();
  EXPECT_THAT(Get(squares).value(), ElementsAre(4, 81));
}

TEST(Tasks, ManyThreadsSubmitAtOnce) {
  std::vector<int> sums(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(sums.size());
    for (int& sum : sums) {
      threads.emplace_back([&sum] {
        for (int n = 1; n <= 100; ++n) sum += Get(Task<Square>(n)).value();
      });
    }
  }
  EXPECT_THAT(sums, Each(338'350));
}

TEST(Tasks, AFractionOfAGpuNamesOneDevice) {
  const auto [ids, visible] = Get(covey::Run<Gpus>({.gpus = 0.5})).value();
  EXPECT_THAT(ids, ElementsAre(visible));
  EXPECT_EQ(Get(covey::Run<Gpus>({.gpus = 2}))->second, "0,1");
  EXPECT_THAT(Get(Task<Gpus>())->first, ElementsAre());
}

TEST(Tasks, WaitSplitsWhatIsReadyFromWhatIsNot) {
  const std::vector<Ref<void>> refs = {Task<WaitFor>(Mark("wait")), Task<Throw>()};
  const covey::Progress<void> progress = covey::Wait(refs).value();
  EXPECT_TRUE(progress.ready == std::vector{refs[1]} && progress.pending == std::vector{refs[0]});
  EXPECT_EQ(covey::Wait(refs, 2, absl::Milliseconds(1))->ready.size(), 1);
  EXPECT_EQ(Get(refs[0], absl::Milliseconds(1)).code(), StatusCode::kDeadlineExceeded);
  ExpectError(covey::Wait(refs, 3).status(), StatusCode::kInvalidArgument, "3 of 2 Refs");

  Claim(Mark("wait"));
  EXPECT_EQ(Get(refs[0]), absl::OkStatus());
}

TEST(Tasks, ARunningOneIsCancelledGentlyOrByForce) {
  const Ref<void> gently = Task<SleepForEver>(Mark("gently"));
  WaitFor(Mark("gently"));
  EXPECT_EQ(covey::Cancel(gently), absl::OkStatus());
  ExpectError(gently, StatusCode::kCancelled, "cancelled");

  const Ref<void> by_force = Task<SleepForEver>(Mark("force"));
  WaitFor(Mark("force"));
  EXPECT_EQ(covey::Cancel(by_force, {.force = true}), absl::OkStatus());
  EXPECT_FALSE(Get(by_force).ok());
}

TEST(Objects, ALargeVectorIsReadWithoutACopy) {
  constexpr size_t kCount = 2'000'000;
  const Ref<std::vector<double>> ones = Task<Ones>(kCount);
  EXPECT_EQ(Get(Task<Sum>(ones)).value(), kCount);
  EXPECT_EQ(Get(Task<Sum>(Ones(kCount))).value(), kCount);
  EXPECT_EQ(covey::GetView(ones)->data(), covey::GetView(ones)->data());

  const covey::View<double> view = covey::GetView(covey::Put(Ones(kCount))).value();
  EXPECT_EQ(Get(covey::Put(std::vector<double>(kCount, 2)))->back(), 2);
  EXPECT_EQ(Sum(view), kCount);
}

TEST(Errors, ReachGetWithTheirCodeAndMessage) {
  EXPECT_EQ(Get(Task<Refuse>()).status(), absl::PermissionDeniedError("Refuse: not today"));
  EXPECT_EQ(Get(Task<Throw>()),
            absl::OutOfRangeError("Throw: threw std::out_of_range: off the end"));
  EXPECT_EQ(Get(Task<PassOn>()).status(), absl::PermissionDeniedError("PassOn: Refuse: not today"));
  ExpectError(Task<Square>(Task<Refuse>()), StatusCode::kPermissionDenied, "Refuse: not today");
}

TEST(Errors, ACrashIsRetriedAndAnErrorOnlyOnRequest) {
  EXPECT_EQ(Get(Task<DieOnce>(Mark("crash"))).value(), 1);
  ExpectError(covey::Run<Die>({.max_retries = 1}), StatusCode::kAborted, "SIGKILL");
  ExpectError(Task<FailOnce>(Mark("error")), StatusCode::kUnavailable, "not yet");
  EXPECT_EQ(Get(covey::Run<FailOnce>({.retry_errors = true}, Mark("retried"))), absl::OkStatus());
}

TEST(Errors, ABadOptionIsNamed) {
  constexpr StatusCode kInvalid = StatusCode::kInvalidArgument;
  ExpectError(covey::Run<Square>({.cpus = -1}, 1), kInvalid, "Square: CPU is -1");
  ExpectError(covey::Run<Square>({.gpus = 1.5}, 1), kInvalid, "whole number of devices");
  ExpectError(covey::Run<Square>({.resources = {{"cpu", 1}}}, 1), kInvalid, "option of its own");
  ExpectError(Task<Square>(covey::Run<Square>({.max_retries = -2}, 1)), kInvalid, "max_retries");
  ExpectError(Spawn<Counter>({.max_concurrency = 0}, 0).status(), kInvalid, "max_concurrency is 0");
  ExpectError(Spawn<Counter>({.get_if_exists = true}, 0).Call<&Counter::Add>(1), kInvalid, "name");
  ExpectError(covey::ExitActor(), StatusCode::kFailedPrecondition, "only an actor");
}

TEST(Errors, WhatFitsNoNodeFails) {
  ExpectError(covey::Run<Square>({.resources = {{"licence", 1}}}, 1),
              StatusCode::kResourceExhausted, "licence");
}

TEST(Errors, AForkIsRefusedAndDoesNoHarm) {
  const Ref<int> before = Task<Square>(3);
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) _exit(absl::IsFailedPrecondition(Get(Task<Square>(2)).status()) ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(Get(before).value(), 9);
}

TEST(Actors, CallsRunInOrderAndAnErrorDoesNotEndTheActor) {
  const Actor<Counter> counter = Spawn<Counter>(Task<Square>(3));
  counter.Call<&Counter::Add>(Task<Square>(4));
  ExpectError(counter.Call<&Counter::Throw>(), StatusCode::kUnknown, "total is 25");
  EXPECT_EQ(Get(counter.Call<&Counter::AddTo>(Spawn<Counter>(100))).value(), 125);
}

TEST(Actors, AConstructorsErrorComesWithTheFirstResult) {
  ExpectError(Spawn<Counter>(-1).Call<&Counter::Add>(1), StatusCode::kAborted, "a negative start");
}

TEST(Actors, OneThatDiesStartsAfreshWhileItHasRestartsLeft) {
  const Actor<Counter> counter = Spawn<Counter>({.max_restarts = 1}, 10);
  EXPECT_EQ(Get(counter.Call<&Counter::Add>(5)).value(), 15);
  ExpectError(counter.Call<&Counter::Die>(), StatusCode::kUnavailable, "Counter");
  EXPECT_EQ(Get(counter.Call<&Counter::Add>(1)).value(), 11);
  ExpectError(counter.Call<&Counter::Die>(), StatusCode::kAborted, "SIGKILL");
}

TEST(Actors, ANameFindsOneOfTheRightClassUntilItIsKilled) {
  const Actor<Counter> counter = Spawn<Counter>({.name = "tally"}, 1);
  EXPECT_EQ(Get(covey::FindActor<Counter>("tally")->Call<&Counter::Add>(1)).value(), 2);
  const Actor<Counter> same = Spawn<Counter>({.name = "tally", .get_if_exists = true}, 0);
  EXPECT_EQ(Get(same.Call<&Counter::Add>(1)).value(), 3);
  ExpectError(Spawn<Counter>({.name = "tally"}, 0).status(), StatusCode::kAlreadyExists, "tally");
  ExpectError(covey::FindActor<Gate>("tally").status(), StatusCode::kInvalidArgument, "Counter");

  EXPECT_EQ(covey::Kill(counter), absl::OkStatus());
  ExpectError(counter.Call<&Counter::Add>(1), StatusCode::kAborted, "Counter");
  ExpectError(covey::FindActor<Counter>("tally").status(), StatusCode::kNotFound, "tally");
}

TEST(Actors, TheDestructorRunsOnAnOrderlyEnd) {
  EXPECT_EQ(Get(Spawn<Mortal>(Mark("dropped")).Call<&Mortal::Ping>()), absl::OkStatus());
  WaitFor(Mark("dropped"));

  const Actor<Mortal> mortal = Spawn<Mortal>({.max_restarts = 1}, Mark("exited"));
  EXPECT_EQ(Get(mortal.Call<&Mortal::Exit>()), absl::OkStatus());
  WaitFor(Mark("exited"));
  ExpectError(mortal.Call<&Mortal::Ping>(), StatusCode::kAborted, "Mortal");
}

TEST(Concurrency, ThousandsOfCallsWaitAtOnceOnAConditionAndInGet) {
#ifdef __SANITIZE_THREAD__
  constexpr int kCalls = 200;  // It takes each fiber for a thread.
#else
  constexpr int kCalls = 5000;
#endif
  const Actor<Gate> gate = Spawn<Gate>({.max_concurrency = kCalls + 1});
  const Actor<Gate> followers = Spawn<Gate>({.max_concurrency = kCalls + 1});
  std::vector<Ref<void>> followed;
  followed.reserve(kCalls);
  for (int i = 0; i < kCalls; ++i) {
    followed.push_back(followers.Call<&Gate::Follow>(std::vector{gate.Call<&Gate::Pass>()}));
  }
  EXPECT_EQ(Get(gate.Call<&Gate::AwaitArrivals>(kCalls)), absl::OkStatus());
  EXPECT_EQ(Get(followers.Call<&Gate::AwaitArrivals>(kCalls)), absl::OkStatus());
  EXPECT_EQ(covey::Wait(followed, 1, absl::ZeroDuration())->ready.size(), 0);

  gate.Call<&Gate::Open>();
  EXPECT_EQ(Get(followed), absl::OkStatus());
}

TEST(Concurrency, NoMoreCallsRunThanTheLimit) {
  const Actor<Gate> gate = Spawn<Gate>({.max_concurrency = 3});
  std::vector<Ref<int>> naps(50);
  for (Ref<int>& nap : naps) nap = gate.Call<&Gate::Nap>();
  EXPECT_THAT(Get(naps).value(), Each(::testing::Le(3)));
}

TEST(Concurrency, AWaitEndsWhenItsCallIsCancelledOrItsActorExits) {
  const Actor<Gate> gate = Spawn<Gate>({.max_concurrency = 10});
  const Ref<void> cancelled = gate.Call<&Gate::Pass>();
  const Ref<void> left = gate.Call<&Gate::Pass>();
  EXPECT_EQ(Get(gate.Call<&Gate::AwaitArrivals>(2)), absl::OkStatus());

  EXPECT_EQ(covey::Cancel(cancelled), absl::OkStatus());
  ExpectError(cancelled, StatusCode::kCancelled, "cancelled");
  gate.Call<&Gate::Exit>();
  ExpectError(left, StatusCode::kCancelled, "the actor is exiting");
}

TEST(Concurrency, AWaitThatNothingCouldEndIsAnError) {
  ExpectError(Spawn<Gate>().Call<&Gate::Pass>(), StatusCode::kFailedPrecondition,
              "max_concurrency");
}

}  // namespace

int main(int argc, char** argv) {
  covey::InitOptions options = {.placement_timeout = absl::Milliseconds(100)};
  if (argc > 1 && std::string(argv[1]) == "private") options = {.cpus = 2, .gpus = 2};
  if (const absl::Status status = covey::Init(argc, argv, options); !status.ok()) {
    std::cerr << status << "\n";
    return 1;
  }
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
