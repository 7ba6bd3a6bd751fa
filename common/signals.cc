#include "common/signals.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>

#include "common/check.h"

namespace covey {

Fd CatchSignals(std::initializer_list<int> signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int number : signals) sigaddset(&set, number);
  COVEY_CHECK(pthread_sigmask(SIG_BLOCK, &set, nullptr) == 0);
  Fd fd(signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK));
  COVEY_CHECK(fd.valid());
  return fd;
}

int TakeSignal(const Fd& signals) {
  signalfd_siginfo info{};
  return read(signals.get(), &info, sizeof(info)) > 0 ? static_cast<int>(info.ssi_signo) : 0;
}

}  // namespace covey
