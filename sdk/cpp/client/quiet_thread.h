#pragma once

#include <csignal>
#include <system_error>
#include <thread>

#include <absl/cleanup/cleanup.h>

#include "common/status.h"

namespace covey::client {

// A thread with every signal blocked, so that signals reach the user's threads.
template <typename Body>
absl::StatusOr<std::thread> StartQuietThread(Body body) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const absl::Cleanup restore = [&] { pthread_sigmask(SIG_SETMASK, &before, nullptr); };
  try {
    return std::thread(std::move(body));
  } catch (const std::system_error& error) {
    return absl::ErrnoToStatus(error.code().value(), "cannot start a thread");
  }
}

}  // namespace covey::client
