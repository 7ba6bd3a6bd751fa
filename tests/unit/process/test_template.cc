// What this program does when it is started as a template. It runs the shell line in $ON_IMPORT,
// and then each of its forks carries out the commands that come on its session, one to a line.

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <string>
#include <thread>

#include <gtest/gtest.h>

#include "common/check.h"
#include "sdk/cpp/client/template_process.h"

namespace covey::worker {
namespace {

void Handler(int /*signal*/) {}

int CountDescriptors() {
  int count = 0;
  for (int fd = 0; fd < 100; ++fd) count += fcntl(fd, F_GETFD) >= 0 ? 1 : 0;
  return count;
}

// What a user's libraries might do as they load. Returns a descriptor that they keep.
Fd Import() {
  if (const char* line = std::getenv("ON_IMPORT"); line && std::system(line) != 0) _exit(3);
  std::printf("noise from the template");
  std::signal(SIGINT, Handler);
  std::signal(SIGCHLD, Handler);
  std::signal(SIGPIPE, SIG_IGN);
  if (std::getenv("WITH_THREAD")) {
    std::thread([] {
      while (true) pause();
    }).detach();
  }
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGUSR1);
  pthread_sigmask(SIG_BLOCK, &blocked, nullptr);
  return OpenFile("/dev/null", O_RDONLY).value();
}

void PrintState(const Fd& kept) {
  sigset_t blocked;
  sigemptyset(&blocked);
  pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  const bool handlers = std::signal(SIGINT, Handler) == Handler &&
                        std::signal(SIGCHLD, Handler) == Handler &&
                        std::signal(SIGPIPE, SIG_IGN) == SIG_IGN;
  std::printf("template=%d leader=%d handlers=%d blocked=%d kept=%d descriptors=%d\n",
              client::IsTemplate(), getsid(0) == getpid(), handlers, !sigisemptyset(&blocked),
              fcntl(kept.get(), F_GETFD) >= 0, CountDescriptors());
}

void LeaveZombie() {
  const pid_t child = fork();
  if (child == 0) _exit(0);
  siginfo_t info{};
  waitid(P_PID, child, &info, WEXITED | WNOWAIT);
}

void ForkOnAThread() {
  std::promise<pid_t> forked;
  std::future<pid_t> child = forked.get_future();
  std::thread([forked = std::move(forked)]() mutable {
    const pid_t pid = fork();
    if (pid == 0) _exit(execlp("sleep", "sleep", "100", nullptr));
    forked.set_value(pid);
    while (true) pause();
  }).detach();
  std::printf("pid=%d\n", child.get());
}

void Obey(const std::string& command, const Fd& kept) {
  if (command == "exit") _exit(7);
  if (command == "abort") {
    std::printf("last words");
    std::abort();
  }
  if (command == "state") return PrintState(kept);
  if (command == "zombie") return LeaveZombie();
  if (command == "thread") return ForkOnAThread();
  if (command == "pid") {
    std::printf("pid=%d\n", getpid());
  } else if (command == "parent") {
    std::printf("pid=%d\n", getppid());
  } else {
    std::ignore = std::system(command.c_str());
  }
}

class BecomeTemplate : public testing::Environment {
  void SetUp() override {
    if (!client::IsTemplate()) return;
    const Fd kept = Import();
    const Fd session = client::ServeAsTemplate(fork);
    std::string command;
    for (char next = 0; read(session.get(), &next, 1) == 1;) {
      if (next != '\n') {
        command += next;
        continue;
      }
      Obey(std::exchange(command, ""), kept);
      COVEY_CHECK(WriteAll(session.get(), ".").ok());
    }
    _exit(0);
  }
};

const testing::Environment* const kHook = testing::AddGlobalTestEnvironment(new BecomeTemplate);

}  // namespace
}  // namespace covey::worker
