// Prints how many tasks, actor calls and requests a second a C++ program gets from a private
// cluster.

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <vector>

#include <absl/time/clock.h>
#include <covey/serve.h>

namespace {

constexpr int kBatch = 10'000;
constexpr int kRounds = 5;
constexpr absl::Duration kRound = absl::Milliseconds(300);

int Increment(int n) { return n + 1; }

struct Incrementer {
  int Increment(int n) const { return n + 1; }
};

void Require(const absl::Status& status) {
  if (status.ok()) return;
  std::cerr << status << "\n";
  std::exit(1);
}

// Submits `batch` calls, waits for them all, and checks their results.
void RunBatch(int batch, absl::FunctionRef<covey::Ref<int>(int)> submit) {
  std::vector<covey::Ref<int>> refs;
  refs.reserve(batch);
  for (int n = 0; n < batch; ++n) refs.push_back(submit(n));
  const absl::StatusOr<std::vector<int>> results = covey::Get(refs);
  Require(results.status());
  for (int n = 0; n < batch; ++n) {
    if ((*results)[n] != n + 1) Require(absl::InternalError("a result is wrong"));
  }
}

// Prints the median of several rounds, after one batch to start the processes.
void Measure(const char* name, int batch, absl::FunctionRef<covey::Ref<int>(int)> submit) {
  RunBatch(batch, submit);
  std::vector<double> rates;
  for (int round = 0; round < kRounds; ++round) {
    const absl::Time start = absl::Now();
    double calls = 0;
    for (; absl::Now() - start < kRound; calls += batch) RunBatch(batch, submit);
    rates.push_back(calls / absl::ToDoubleSeconds(absl::Now() - start));
  }
  std::ranges::sort(rates);
  std::printf("%-34s %9.0f /s\n", name, rates[kRounds / 2]);
}

}  // namespace

int main(int argc, char** argv) {
  Require(covey::Init(argc, argv, {.address = "local"}));
  const auto task = [](int n) { return covey::Run<Increment>(n); };
  Measure("tasks, one by one", 1, task);
  Measure("tasks, batched", kBatch, task);

  covey::Actor<Incrementer> actor = covey::Spawn<Incrementer>();
  const auto call = [&](int n) { return actor.Call<&Incrementer::Increment>(n); };
  Measure("actor calls, one by one", 1, call);
  Measure("actor calls, batched", kBatch, call);

  actor = covey::Spawn<Incrementer>({.max_concurrency = 1000});
  Measure("concurrent actor calls, one by one", 1, call);
  Measure("concurrent actor calls, batched", kBatch, call);

  const auto handle = covey::serve::Deploy<Incrementer>({.max_ongoing_requests = 1000});
  Require(handle.status());
  const auto request = [&](int n) { return handle->Call<&Incrementer::Increment>(n); };
  Measure("handle calls, one by one", 1, request);
  Measure("handle calls, batched", kBatch, request);
}
