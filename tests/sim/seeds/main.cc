// Runs seeds, each in a process of its own, so that a crash ends only that one.

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <functional>
#include <map>
#include <thread>

#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>

#include "common/file.h"
#include "tests/sim/seeds/fixed_memory.h"
#include "tests/sim/seeds/scene.h"

namespace covey::sim {
namespace {

constexpr rlim_t kMostCpuSeconds = kReplays ? 10 : 60;
constexpr size_t kLastMessagesShown = 30;
constexpr size_t kWidthShown = 400;
constexpr int kFailuresTraced = 3;

// One seed in this many is run twice, to show that it replays.
constexpr uint64_t kReplayInterval = 16;

// One run of one seed, in a child process.
class Child {
 public:
  // `output` takes its trace.
  Child(uint64_t seed, bool is_traced, Fd output) : seed_(seed), output_(std::move(output)) {
    void* const shared =
        mmap(nullptr, sizeof *digest_, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    COVEY_CHECK(shared != MAP_FAILED);
    digest_ = static_cast<uint64_t*>(shared);
    std::fflush(stdout);
    pid_ = fork();
    COVEY_CHECK(pid_ >= 0);
    if (pid_ == 0) Run(is_traced);
  }
  Child(uint64_t seed, bool is_traced) : Child(seed, is_traced, Fd(memfd_create("trace", 0))) {}
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() { munmap(digest_, sizeof *digest_); }

  // As from waitpid.
  int Wait() const {
    int status = 0;
    COVEY_CHECK(waitpid(pid_, &status, 0) == pid_);
    return status;
  }

  std::vector<std::string> Lines() const {
    std::ifstream file(absl::StrCat("/proc/self/fd/", output_.get()));
    std::vector<std::string> lines;
    for (std::string line; std::getline(file, line);) lines.push_back(line);
    return lines;
  }

  uint64_t seed() const { return seed_; }
  pid_t pid() const { return pid_; }
  uint64_t digest() const { return *digest_; }

 private:
  [[noreturn]] void Run(bool is_traced) {
    const rlimit time = {kMostCpuSeconds, kMostCpuSeconds + 1};
    const rlimit none = {};
    setrlimit(RLIMIT_CPU, &time);
    setrlimit(RLIMIT_CORE, &none);
    dup2(output_.get(), STDERR_FILENO);
    static Trace trace(is_traced, *digest_);
    static const uint64_t seed = seed_;
    RunInFixedMemory([] { RunSeed(seed, trace); });
    _exit(0);
  }

  const uint64_t seed_;
  const Fd output_;
  uint64_t* digest_;
  pid_t pid_;
};

bool IsMessage(const std::string& line) {
  return line.size() > 10 && line[0] == ' ' && line[6] == '.';
}

// All the notes, the last messages, and the failure.
void PrintTrace(const std::vector<std::string>& lines) {
  size_t messages = std::ranges::count_if(lines, IsMessage);
  for (const std::string& line : lines) {
    if (IsMessage(line) && messages-- > kLastMessagesShown) continue;
    absl::PrintF("%s\n", IsMessage(line) ? line.substr(0, kWidthShown) : line);
  }
}

// Runs the seeds on all cores, and gives each to `on_end` with its status. Starts no more once that
// has returned false.
void RunSeeds(uint64_t first, uint64_t count,
              const std::function<bool(const Child&, int)>& on_end) {
  const size_t cores = std::max(1U, std::thread::hardware_concurrency());
  std::map<pid_t, std::unique_ptr<Child>> running;
  for (uint64_t seed = first; seed - first < count || !running.empty();) {
    if (seed - first < count && running.size() < cores) {
      auto child = std::make_unique<Child>(seed++, false);
      running.emplace(child->pid(), std::move(child));
    } else {
      int status = 0;
      const pid_t pid = wait(&status);
      if (!on_end(*running.extract(pid).mapped(), status)) count = 0;
    }
  }
}

std::string CauseOf(const Child& child, int status) {
  const std::vector<std::string> lines = child.Lines();
  const auto cause = std::ranges::find_if(
      lines, [](const std::string& line) { return !line.starts_with(Trace::kNoteMark); });
  return cause != lines.end() ? cause->substr(0, kWidthShown) : strsignal(WTERMSIG(status));
}

// Prints the first seed that fails, and why. False if none does.
bool FindFailure(uint64_t first, uint64_t count) {
  std::map<uint64_t, std::string> causes;
  RunSeeds(first, count, [&](const Child& child, int status) {
    if (status != 0) causes[child.seed()] = CauseOf(child, status);
    return status == 0;
  });
  if (!causes.empty()) absl::PrintF("%d %s\n", causes.begin()->first, causes.begin()->second);
  return !causes.empty();
}

class Runner {
 public:
  // True if all pass.
  bool Run(uint64_t first, uint64_t count) {
    const Instant start = Clock::now();
    RunSeeds(first, count, [this](const Child& child, int status) {
      OnEnd(child, status);
      return true;
    });
    absl::PrintF("%d of %d seeds passed in %.1f s; digest %016x\n", count - failures_, count,
                 std::chrono::duration<double>(Clock::now() - start).count(), digest_);
    return failures_ == 0;
  }

 private:
  void OnEnd(const Child& child, int status) {
    digest_ += child.digest();
    if (status != 0) return Report(child, status);
    if (!kReplays || child.seed() % kReplayInterval != 0) return;
    const Child again(child.seed(), true);
    if (again.Wait() == 0 && again.digest() == child.digest()) return;
    ++failures_;
    absl::PrintF("seed %d FAILED: it went another way the second time\n", child.seed());
  }

  void Report(const Child& child, int status) {
    absl::PrintF("seed %d FAILED: %s\n", child.seed(), CauseOf(child, status));
    if (++failures_ > kFailuresTraced) return;
    const Child again(child.seed(), true);
    again.Wait();
    PrintTrace(again.Lines());
    if (again.digest() != child.digest()) absl::PrintF("This replay went another way.\n");
    absl::PrintF("For all of the trace: scripts/simulate --trace %d\n\n", child.seed());
  }

  uint64_t failures_ = 0;
  uint64_t digest_ = 0;
};

}  // namespace
}  // namespace covey::sim

int main(int argc, char** argv) {
  uint64_t first = 0;
  uint64_t last = 0;
  const bool traces = argc == 3 && std::strcmp(argv[1], "--trace") == 0;
  const bool finds = argc == 4 && std::strcmp(argv[1], "--find") == 0;
  if ((argc != 3 && !finds) || !(traces || absl::SimpleAtoi(argv[argc - 2], &first)) ||
      !absl::SimpleAtoi(argv[argc - 1], &last)) {
    std::fputs("Usage: simulate [--find] FIRST_SEED COUNT\n       simulate --trace SEED\n", stderr);
    return 2;
  }
  covey::sim::Trace::Prepare();
  if (finds) return covey::sim::FindFailure(first, last) ? 0 : 1;
  if (traces)
    return covey::sim::Child(last, true, covey::Fd(dup(STDOUT_FILENO))).Wait() == 0 ? 0 : 1;
  return covey::sim::Runner().Run(first, last) ? 0 : 1;
}
