#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "common/loop.h"
#include "common/thread_pool.h"
#include "head/core.h"
#include "head/rpc/daemon.h"
#include "head/rpc/damaged_folders.h"
#include "head/rpc/held_folders.h"
#include "head/rpc/kept_blobs.h"
#include "head/rpc/provisioner.h"
#include "head/rpc/searches.h"
#include "head/store/catalog.h"
#include "head/store/store.h"

namespace covey::head {

// What the head has for one worker's connection.
struct Outlet {
  std::vector<internal::HeadMessage> messages;
  Event filled;

  // Gives the link up, even while a write to it waits. Must not wait.
  std::function<void()> close;
};

// Drives the core: gives it the time, and carries out its effects, writes before all else. The
// services turn calls into events for it. Used on one loop.
class Shell {
 public:
  // Takes up the experiments that the previous head left running.
  static absl::StatusOr<std::unique_ptr<Shell>> Open(const DaemonOptions& options);

  // Stores what is left, and syncs.
  ~Shell();

  // The core, for one event. Its effects are carried out once the calling fiber waits, so do not
  // keep the reference across a wait.
  Core& Change();
  const Core& core() const { return *core_; }

  // Waits until all that the core has decided so far is stored. Fails while the disk does.
  absl::Status Commit();

  // Waits for the next Commit of anything, the closing of a folder, or the deadline. False, at
  // once, after EndWaits.
  bool AwaitChange(Instant deadline);
  void EndWaits();

  // Has the core run an experiment, and records that it does.
  absl::Status Run(const ExperimentKey& key, ExperimentWriter writer, ExperimentState state,
                   const std::string& idempotency_key);

  // Null once it has ended, or if it does not run here.
  const Experiment* Running(const std::string& folder) const;

  // Waits, if the disk allows, until the folder has all that the core has decided so far; and if
  // its experiment has ended, until it is complete and free.
  void Settle(const std::string& folder);

  HeldFolders& folders() { return folders_; }
  DamagedFolders& damaged() { return damaged_; }
  KeptBlobs& blobs() { return blobs_; }

  // Call if there is an autoscaler, once workers can find the head at `address`.
  void BeginAutoscaling(const Address& address);

  // What the disk last said. The write that failed is tried again and again.
  const absl::Status& storage_status() const { return storage_status_; }

  // Stops an experiment whose folder is of no more use. It may be resumed once that is mended.
  void Abandon(const std::string& folder, const absl::Status& why);

  // Why, by folder.
  const std::map<std::string, std::string>& abandoned() const { return abandoned_; }

  // Notified once the end of an experiment is stored.
  Condition& ended() { return ended_; }

  // `outlet` gets the link's messages until Detach, which tells the core that the link has closed.
  LinkId Attach(Outlet& outlet);
  void Detach(LinkId link);

  // Calls `work(Store&)` on the store's thread, in turn with the core's writes.
  template <typename Work>
  auto WithStore(Work work) {
    return store_thread_.Run([&] { return work(store_); });
  }

  // For reading and creating folders.
  ThreadPool& pool() { return pool_; }

  const Catalog& catalog() const { return catalog_; }

 private:
  Shell(Store store, Catalog catalog, const DaemonOptions& options);

  absl::Status Recover(const DaemonOptions& given);
  void RunEffects();
  void Send(Effects& effects);
  void Write(const internal::StoreBatch& writes);
  void CloseFolder(const std::string& folder, std::optional<ExperimentWriter> writer);
  void OnSuggested(SearchJob job, Suggestion suggestion);
  void Probe(NodeId node, const std::string& address);
  void RunTicks();
  void RunSyncs();
  void Sync();

  // False if the shell is closing.
  bool SleepUntil(Instant deadline);

  const bool is_private_;
  const Catalog catalog_;
  Store store_;
  std::optional<Core> core_;
  ThreadPool store_thread_{1};
  ThreadPool sync_thread_{1};
  ThreadPool pool_{4};
  ThreadPool resolver_{1};
  HeldFolders folders_{pool_};
  DamagedFolders damaged_{pool_};
  KeptBlobs blobs_;
  Searches searches_;
  std::optional<Provisioner> provisioner_;

  absl::flat_hash_map<LinkId, Outlet*> outlets_;
  LinkId last_link_{};
  absl::flat_hash_set<NodeId> probing_;

  // Changes made to the core, and how many of them are stored.
  uint64_t changes_ = 0;
  uint64_t changes_stored_ = 0;
  absl::Status storage_status_;
  std::map<std::string, std::string> abandoned_;
  bool waits_ended_ = false;
  bool closing_ = false;

  // How long after the last tick the next is due, as far as the fiber that ticks knows.
  Duration tick_interval_{};

  Event changed_;
  Event written_;
  Event tick_sooner_;
  Condition committed_;
  Condition ended_;
  Condition closed_;
  FiberGroup fibers_;
};

}  // namespace covey::head
