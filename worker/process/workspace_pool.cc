#include "worker/process/workspace_pool.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "common/archive.h"
#include "worker/process/folders.h"

namespace covey::worker {
namespace {

// Few, so that in a burst the directories that come back spare most of the copying.
constexpr size_t kCopiesAtOnce = 4;

// More, so that a large snapshot does not hold up a small one.
constexpr size_t kThreads = 4 * kCopiesAtOnce;

}  // namespace

WorkspacePool::WorkspacePool(fs::path folder, Runner::Transfers& transfers, Duration keep_for)
    : folder_(std::move(folder)), transfers_(transfers), keep_for_(keep_for), disk_(kThreads) {
  fibers_.Spawn([this] {
    while (!closing_) {
      Expire();
      expiry_changed_.Wait(next_expiry_);
    }
  });
}

WorkspacePool::~WorkspacePool() {
  closing_ = true;
  closed_.NotifyAll();
  expiry_changed_.Notify();
  fibers_.Join();
  // Side by side. The worker's folder would take them along, but one after another.
  for (const auto& [id, stock] : stocks_) {
    for (const auto& spare : stock.spares) Remove(spare.workspace->path());
    if (stock.manifest) Remove(stock.manifest->folder);
  }
  fibers_.Join();
}

WorkspacePool::Taken WorkspacePool::Take(const std::string& snapshot_id, Event& wake,
                                         const bool& stopped) {
  Stock& stock = stocks_.try_emplace(snapshot_id, Stock{.snapshot_id = snapshot_id}).first->second;
  if (!stock.spares.empty()) {
    std::unique_ptr<Workspace> workspace = std::move(stock.spares.back().workspace);
    stock.spares.pop_back();
    ++stock.taken;
    return workspace;
  }
  Waiter waiter = {.wake = &wake};
  const auto place = stock.waiters.insert(stock.waiters.end(), &waiter);
  Supply(stock);
  while (!waiter.result && !stopped) wake.Wait();
  if (waiter.result) return *std::move(waiter.result);
  stock.waiters.erase(place);
  Touch(stock);
  return absl::CancelledError("stopped before its working directory was ready");
}

void WorkspacePool::Return(const std::string& snapshot_id, std::unique_ptr<Workspace> workspace,
                           bool clean) {
  Stock& stock = stocks_.at(snapshot_id);
  --stock.taken;
  Touch(stock);
  if (clean) {
    Offer(stock, std::move(workspace));
  } else {
    Remove(workspace->path());
  }
}

// The work is done by fibers of its own, so that a waiter can leave at any moment.
void WorkspacePool::Supply(Stock& stock) {
  while (stock.jobs < std::min(stock.waiters.size(), stock.manifest ? kCopiesAtOnce : 1)) {
    ++stock.jobs;
    fibers_.Spawn([this, &stock] {
      if (stock.manifest) {
        Copy(stock);
      } else if (stock.jobs == 1) {
        Fetch(stock);
      }
      --stock.jobs;
      Touch(stock);
      Supply(stock);
    });
  }
}

void WorkspacePool::Fetch(Stock& stock) {
  const std::string folder = NewPath("snapshot");
  const std::string archive = folder + ".tar";
  const auto fetch = [&]() -> absl::StatusOr<std::shared_ptr<const Manifest>> {
    COVEY_RETURN_IF_ERROR(disk_.Run([&] { return MakeFolders(folder); }));
    v1::SnapshotOrigin origin;
    if (!stock.snapshot_id.empty()) {
      COVEY_ASSIGN_OR_RETURN(origin, transfers_.FetchSnapshot(stock.snapshot_id, archive));
      COVEY_RETURN_IF_ERROR(
          disk_.Run([&] { return UnpackArchive(archive, folder, kSnapshotLimits); }));
    }
    return disk_.Run([&] { return Manifest::Build(folder, origin); });
  };
  absl::StatusOr<std::shared_ptr<const Manifest>> manifest = fetch();
  Remove(archive);
  if (manifest.ok()) {
    stock.manifest = *std::move(manifest);
    return;
  }
  Remove(folder);
  if (!absl::IsUnavailable(manifest.status())) {
    Fail(stock, WithContext(manifest.status(), "cannot get the snapshot"));
  } else if (!closing_) {
    closed_.Wait(Clock::now() + kTransferRetry);
  }
}

void WorkspacePool::Copy(Stock& stock) {
  const std::shared_ptr<const Manifest> manifest = stock.manifest;
  const std::string path = NewPath("trial");
  Taken workspace = disk_.Run([&] { return Workspace::Create(path, manifest); });
  if (workspace.ok()) return Offer(stock, *std::move(workspace));
  Remove(path);
  if (stock.manifest != manifest) return;
  // The original may be what is damaged, so later leases fetch it anew.
  Remove(std::exchange(stock.manifest, nullptr)->folder);
  Fail(stock, absl::InternalError(
                  absl::StrCat("cannot make a working directory: ", workspace.status().message())));
}

void WorkspacePool::Offer(Stock& stock, std::unique_ptr<Workspace> workspace) {
  if (stock.waiters.empty()) return stock.spares.push_back({std::move(workspace), Clock::now()});
  Waiter* waiter = stock.waiters.front();
  stock.waiters.pop_front();
  ++stock.taken;
  waiter->result = std::move(workspace);
  waiter->wake->Notify();
}

void WorkspacePool::Fail(Stock& stock, const absl::Status& why) {
  for (Waiter* waiter : std::exchange(stock.waiters, {})) {
    waiter->result = why;
    waiter->wake->Notify();
  }
}

void WorkspacePool::Touch(Stock& stock) {
  stock.last_used = Clock::now();
  if (next_expiry_ == kNever) expiry_changed_.Notify();
}

void WorkspacePool::Expire() {
  const Instant now = Clock::now();
  next_expiry_ = kNever;
  const auto expired = [&](Instant since) {
    if (since + keep_for_ <= now) return true;
    next_expiry_ = std::min(next_expiry_, since + keep_for_);
    return false;
  };
  for (auto place = stocks_.begin(); place != stocks_.end();) {
    Stock& stock = place->second;
    for (; !stock.spares.empty() && expired(stock.spares.front().since); stock.spares.pop_front()) {
      Remove(stock.spares.front().workspace->path());
    }
    const bool idle =
        stock.spares.empty() && stock.waiters.empty() && stock.taken == 0 && stock.jobs == 0;
    if (idle && expired(stock.last_used)) {
      if (stock.manifest) Remove(stock.manifest->folder);
      place = stocks_.erase(place);
    } else {
      ++place;
    }
  }
}

// What cannot be removed stays until the worker's whole folder goes.
void WorkspacePool::Remove(std::string path) {
  fibers_.Spawn(
      [this, path = std::move(path)] { disk_.Run([&] { RemoveTree(path).IgnoreError(); }); });
}

std::string WorkspacePool::NewPath(absl::string_view kind) {
  return folder_ / absl::StrCat(kind, "-", ++paths_made_);
}

}  // namespace covey::worker
