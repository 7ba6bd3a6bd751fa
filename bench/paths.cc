// The C++ program of paths.py: bench_paths SHARE. Each timing is a line of JSON.

#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <numeric>
#include <vector>

#include <absl/strings/numbers.h>
#include <absl/time/clock.h>
#include <covey/covey.h>

namespace {

using Refs = std::vector<covey::Ref<int>>;

void Require(const absl::Status& status) {
  if (status.ok()) return;
  std::cerr << status << "\n";
  std::exit(1);
}

template <typename T>
T Require(absl::StatusOr<T> result) {
  Require(result.status());
  return *std::move(result);
}

int One() { return 1; }

int Sum(const Refs& refs) {
  const std::vector<int> numbers = Require(covey::Get(refs));
  return std::accumulate(numbers.begin(), numbers.end(), 0);
}

Refs Ones(int count) {
  Refs refs(count);
  for (covey::Ref<int>& ref : refs) ref = covey::Run<One>();
  return refs;
}

// How many were ready, over all waits.
int Drain(Refs rest, size_t at_once) {
  size_t ready = 0;
  while (!rest.empty()) {
    covey::Progress<int> progress = Require(covey::Wait(rest, std::min(at_once, rest.size())));
    ready += progress.ready.size();
    rest = std::move(progress.pending);
  }
  return static_cast<int>(ready);
}

void Report(const char* label, absl::FunctionRef<int()> step, int right) {
  const absl::Time start = absl::Now();
  if (step() != right) Require(absl::InternalError("a result is wrong"));
  std::printf("[\"from C++: %s\", %f]\n", label, absl::ToDoubleMilliseconds(absl::Now() - start));
}

}  // namespace

int main(int argc, char** argv) {
  Require(covey::Init(argc, argv, {.address = "local"}));
  double share = 0;
  if (argc != 2 || !absl::SimpleAtod(argv[1], &share)) {
    Require(absl::InvalidArgumentError("usage: bench_paths SHARE"));
  }
  Sum(Ones(100));
  const int many = static_cast<int>(100'000 * share);
  const int few = many / 10;
  Report(
      "100,000 tasks, and `Wait` for each hundredth", [&] { return Drain(Ones(many), many / 100); },
      many);
  Report(
      "10,000 tasks, and one that takes their results",
      [&] { return Require(covey::Get(covey::Run<Sum>(Ones(few)))); }, few);
}
