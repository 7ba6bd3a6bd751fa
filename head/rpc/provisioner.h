#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "common/file.h"
#include "common/loop.h"
#include "common/thread_pool.h"
#include "head/core.h"
#include "head/providers/provider.h"

namespace covey::head {

// Has a provider carry out the autoscaler's calls, on threads, and gives the core each answer with
// the token blanked out. Used on one loop.
class Provisioner {
 public:
  // `change` is as Shell::Change. The join string is read for each call, as it may be rotated.
  Provisioner(std::unique_ptr<Provider> provider, fs::path join_file,
              std::function<Core&()> change);
  ~Provisioner() { Close(); }

  // Where workers find the head. Set it before the first call.
  void SetAddress(std::string address) { address_ = std::move(address); }

  // Does not wait. Call it only once what led to the calls is stored.
  void CarryOut(ProviderCalls calls);

  // Cuts the calls short, and waits for them. These starts, and all later ones, count as failed, so
  // that the next head takes back what they may have left, and does not wait for it to join.
  void Close();

 private:
  // Waits for `call(Invitation)` on one of the threads.
  template <typename Call>
  auto Ask(ThreadPool& threads, Call call) -> decltype(call(Invitation()));

  const std::unique_ptr<Provider> provider_;
  const fs::path join_file_;
  const std::function<Core&()> change_;
  std::string address_;
  bool closed_ = false;

  // Apart, so that slow starts hold up nothing else.
  ThreadPool starters_{provider_->most_calls()};
  ThreadPool stoppers_{provider_->most_calls()};
  ThreadPool surveyor_{1};
  FiberGroup fibers_;
};

}  // namespace covey::head
