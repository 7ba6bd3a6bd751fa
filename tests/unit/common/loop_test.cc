#include "common/loop.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <future>
#include <stdexcept>

#include <gtest/gtest.h>

#include "common/file.h"
#include "common/thread_pool.h"

namespace covey {
namespace {

TEST(Loop, ANotifyBeforeTheWaitIsNotLost) {
  Event event;
  event.Notify();
  EXPECT_TRUE(event.Wait());
  EXPECT_FALSE(event.Wait(Clock::now() + std::chrono::milliseconds(1)));
}

TEST(Loop, AFiberWaitsForADescriptorWhileOthersRun) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe2(ends.data(), O_NONBLOCK), 0);
  const Fd in(ends[0]);
  const Fd out(ends[1]);
  char got = 0;
  FiberGroup fibers;
  fibers.Spawn([&] {
    Event readable;
    const FdWatch watch(in.get(), readable);
    while (read(in.get(), &got, 1) < 0) readable.Wait();
  });
  fibers.Spawn([&] { EXPECT_TRUE(WriteAll(out.get(), "x").ok()); });
  fibers.Join();
  EXPECT_EQ(got, 'x');
}

TEST(Loop, BlockingWorkStallsOnlyItsOwnFiber) {
  ThreadPool pool(1);
  std::promise<int> gate;
  int result = 0;
  FiberGroup fibers;
  fibers.Spawn([&] { result = pool.Run([&] { return gate.get_future().get(); }); });
  fibers.Spawn([&] { gate.set_value(7); });
  fibers.Join();
  EXPECT_EQ(result, 7);
}

TEST(Loop, AFiberThatOnlyYieldsStillLetsPostedWorkThrough) {
  ThreadPool pool(1);
  bool done = false;
  FiberGroup fibers;
  fibers.Spawn([&] { done = pool.Run([] { return true; }); });
  while (!done) Yield();
  EXPECT_TRUE(done);
}

// Unwinding and reused stacks are what go wrong when a sanitizer is not told of stack switches.
TEST(Loop, ManyFibersThrowAndCatchOnReusedStacks) {
  ThreadPool pool(4);
  int sum = 0;
  for (int round = 0; round < 5; ++round) {
    FiberGroup fibers;
    for (int i = 0; i < 100; ++i) {
      fibers.Spawn([&] {
        const int one = pool.Run([] { return 1; });
        try {
          throw std::runtime_error("on a fiber");
        } catch (const std::runtime_error&) {
          sum += one;
        }
      });
    }
  }
  EXPECT_EQ(sum, 500);
}

}  // namespace
}  // namespace covey
