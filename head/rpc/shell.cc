#include "head/rpc/shell.h"

#include <algorithm>

#include <absl/random/random.h>
#include <absl/time/clock.h>
#include <spdlog/spdlog.h>

#include "common/secrets.h"
#include "common/socket.h"
#include "common/text.h"
#include "head/rpc/cpu_wait.h"

namespace covey::head {
namespace {

constexpr Duration kSyncInterval = std::chrono::seconds(1);
constexpr Duration kWriteRetryInterval = std::chrono::milliseconds(500);

struct Reclaimed {
  std::string folder;
  ExperimentWriter writer;
  ExperimentState state;
};

// Opens a folder that the previous head was running.
absl::StatusOr<Reclaimed> Reclaim(const std::string& folder) {
  COVEY_ASSIGN_OR_RETURN(ExperimentWriter writer, ExperimentWriter::Open(folder));
  COVEY_ASSIGN_OR_RETURN(ExperimentState state, writer.Load(ExperimentState::Purpose::kToGoOn));
  if (HasEnded(state.progress.state())) {
    COVEY_RETURN_IF_ERROR(writer.Apply(state.litter));
    COVEY_RETURN_IF_ERROR(writer.Finish());
    return absl::FailedPreconditionError("it has ended");
  }
  COVEY_RETURN_IF_ERROR(writer.CheckSnapshot(state.record));
  return Reclaimed{folder, std::move(writer), std::move(state)};
}

void WarnOf(const absl::Status& status) {
  if (!status.ok()) spdlog::warn("{}", std::string(status.message()));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Shell>> Shell::Open(const DaemonOptions& options) {
  std::unique_ptr<Provider> provider;
  if (options.autoscaler) {
    COVEY_ASSIGN_OR_RETURN(provider, Provider::Open(*options.autoscaler));
  }
  std::error_code error;
  if (!options.is_private) COVEY_RETURN_IF_ERROR(MakeFolders(options.state_dir));
  const fs::path root =
      fs::weakly_canonical(fs::absolute(options.state_dir, error) / "experiments", error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot use " + options.state_dir.native());
  COVEY_ASSIGN_OR_RETURN(
      Store store,
      Store::Open(options.is_private ? std::nullopt : std::optional(options.state_dir)));
  std::unique_ptr<Shell> shell(new Shell(std::move(store), Catalog(root), options));
  COVEY_RETURN_IF_ERROR(shell->Recover(options));
  if (provider) {
    shell->core_->HoldAutoscaler(true);
    shell->provisioner_.emplace(std::move(provider), JoinFile(options.state_dir),
                                std::bind_front(&Shell::Change, shell.get()));
  }
  shell->fibers_.Spawn([&shell = *shell] { shell.RunEffects(); });
  shell->fibers_.Spawn([&shell = *shell] { shell.RunTicks(); });
  shell->fibers_.Spawn([&shell = *shell] { shell.RunSyncs(); });
  return shell;
}

Shell::Shell(Store store, Catalog catalog, const DaemonOptions& options)
    : is_private_(options.is_private),
      catalog_(std::move(catalog)),
      store_(std::move(store)),
      blobs_(options.state_dir, [this]() -> ObjectDirectory& { return Change().objects(); }),
      searches_(std::bind_front(&Shell::OnSuggested, this)) {}

// Nothing else runs on the loop yet, so this may block it.
absl::Status Shell::Recover(const DaemonOptions& given) {
  ClusterOptions options = {.node_timeout = given.node_timeout,
                            .incarnation = absl::Uniform<uint64_t>(absl::BitGen())};
  COVEY_RETURN_IF_ERROR(store_.Load(options));
  COVEY_ASSIGN_OR_RETURN(const std::vector<std::string> folders, store_.ActiveFolders());
  core_.emplace(options, is_private_, Clock::now());
  if (given.autoscaler) Change().StartAutoscaler(given.autoscaler->settings);
  // A private head's state directory may be a standing one's too.
  if (!is_private_) COVEY_RETURN_IF_ERROR(blobs_.Recover());
  std::multimap<absl::Time, Reclaimed> by_age;
  for (const std::string& folder : folders) {
    if (absl::StatusOr<Reclaimed> found = Reclaim(folder); found.ok()) {
      const absl::Time submitted = FromProto(found->state.record.submit_time());
      by_age.emplace(submitted, *std::move(found));
    } else if (MayPass(found.status())) {
      return WithContext(found.status(), "cannot take up " + folder);
    } else if (absl::IsDataLoss(found.status())) {
      // It stays on the list, so that each head tells of it until it is restored or deleted.
      abandoned_[folder] = ToUtf8(found.status().message());
      damaged_.Note(catalog_.KeyOf(folder), found.status());
    } else {
      spdlog::warn("not going on with {}: {}", folder, std::string(found.status().message()));
      COVEY_RETURN_IF_ERROR(store_.Deactivate(folder));
    }
  }
  for (auto& [submitted, found] : by_age) {
    folders_.Add(found.folder, found.writer.journal_end());
    COVEY_RETURN_IF_ERROR(store_.Activate(found.folder, std::move(found.writer)));
    Change().Run(catalog_.KeyOf(found.folder), std::move(found.state));
  }
  Change().EndRecovery();
  return absl::OkStatus();
}

Shell::~Shell() {
  if (core_ && is_private_) Change().StopEverything();
  if (provisioner_) provisioner_->Close();
  closing_ = true;
  changed_.Notify();
  written_.Notify();
  tick_sooner_.Notify();
  closed_.NotifyAll();
  fibers_.Join();
  Sync();
}

void Shell::BeginAutoscaling(const Address& address) {
  provisioner_->SetAddress(address.ToString());
  Change().HoldAutoscaler(false);
}

Core& Shell::Change() {
  ++changes_;
  changed_.Notify();
  core_->SetTime(Clock::now(), absl::Now());
  return *core_;
}

absl::Status Shell::Commit() {
  const uint64_t wanted = changes_;
  while (changes_stored_ < wanted && storage_status_.ok()) committed_.Wait();
  return WithContext(storage_status_, "the head cannot write to its disk");
}

bool Shell::AwaitChange(Instant deadline) {
  if (!waits_ended_) committed_.Wait(deadline);
  return !waits_ended_;
}

void Shell::EndWaits() {
  waits_ended_ = true;
  committed_.NotifyAll();
}

absl::Status Shell::Run(const ExperimentKey& key, ExperimentWriter writer, ExperimentState state,
                        const std::string& idempotency_key) {
  const int64_t journal_end = writer.journal_end();
  COVEY_RETURN_IF_ERROR(WithStore([&](Store& store) {
    return store.Activate(key.folder, std::move(writer), idempotency_key);
  }));
  abandoned_.erase(key.folder);
  damaged_.Forget(key.folder);
  folders_.Add(key.folder, journal_end);
  Change().Run(key, std::move(state));
  return absl::OkStatus();
}

const Experiment* Shell::Running(const std::string& folder) const {
  const Experiment* experiment = core_->Find(folder);
  return experiment && !experiment->ended() ? experiment : nullptr;
}

void Shell::Settle(const std::string& folder) {
  if (!folders_.Has(folder)) return;
  Commit().IgnoreError();
  while (folders_.Has(folder) && !Running(folder) && storage_status_.ok()) committed_.Wait();
}

void Shell::Abandon(const std::string& folder, const absl::Status& why) {
  const std::string reason = ToUtf8(why.message());
  spdlog::warn("giving up {}: {}", folder, reason);
  abandoned_[folder] = reason;
  damaged_.Note(catalog_.KeyOf(folder), why);
  if (Experiment* experiment = Change().Find(folder)) experiment->Stop(true, reason);
}

LinkId Shell::Attach(Outlet& outlet) {
  last_link_ = LinkId{Raw(last_link_) + 1};
  outlets_.emplace(last_link_, &outlet);
  return last_link_;
}

void Shell::Detach(LinkId link) {
  outlets_.erase(link);
  Change().cluster().OnLinkClosed(link);
  tick_sooner_.Notify();
}

void Shell::RunEffects() {
  while (!closing_ || changes_stored_ < changes_) {
    changed_.Wait();
    const uint64_t changes = changes_;
    Effects effects = core_->Flush();
    for (SearchJob& job : core_->TakeSearches()) searches_.Start(std::move(job));
    ProviderCalls provider_calls = core_->TakeProviderCalls();
    if (core_->cluster().TickInterval() < tick_interval_) tick_sooner_.Notify();
    for (const std::string& line : effects.log) spdlog::info("{}", line);
    const std::vector<BlobId> spare = core_->objects().TakeSpareFiles();
    if (!spare.empty()) effects.writes.set_sync_rows(true);
    Write(effects.writes);
    if (storage_status_.ok()) {
      for (const BlobId blob : spare) fibers_.Spawn([this, blob] { blobs_.Remove(blob); });
      if (provisioner_) provisioner_->CarryOut(std::move(provider_calls));
    }
    Send(effects);
    changes_stored_ = changes;
    committed_.NotifyAll();
    if (std::ranges::any_of(effects.writes.experiments(),
                            &internal::ExperimentWrite::has_final_status)) {
      ended_.NotifyAll();
    }
  }
}

void Shell::Send(Effects& effects) {
  for (auto& [link, message] : effects.sends) {
    if (const auto outlet = outlets_.find(link); outlet != outlets_.end()) {
      outlet->second->messages.push_back(std::move(message));
      outlet->second->filled.Notify();
    }
  }
  for (const LinkId link : effects.closes) {
    if (const auto outlet = outlets_.find(link); outlet != outlets_.end()) outlet->second->close();
  }
  for (const auto& [node, address] : effects.probes) Probe(node, address);
}

void Shell::Write(const internal::StoreBatch& writes) {
  if (writes.nodes().empty() && writes.experiments().empty() && writes.rows().empty()) return;
  // No later write may be stored without this one. A head that closes before it is stored has sent
  // nothing that depends on it, just as if it had been killed.
  std::map<std::string, ExperimentWriter> ended;
  while (!closing_ || storage_status_.ok()) {
    const auto [status, broken] = WithStore([&](Store& store) {
      absl::Status applied = store.Apply(writes);
      ended.merge(store.TakeEnded());
      return std::pair(std::move(applied), store.TakeBroken());
    });
    for (const auto& [folder, why] : broken) Abandon(folder, why);
    if (status != std::exchange(storage_status_, status)) {
      spdlog::warn("{}",
                   status.ok() ? "the disk takes writes again" : std::string(status.message()));
    }
    if (status.ok()) break;
    committed_.NotifyAll();
    SleepUntil(Clock::now() + kWriteRetryInterval);
  }
  if (!storage_status_.ok()) return;
  written_.Notify();
  for (const internal::ExperimentWrite& write : writes.experiments()) {
    const std::string& folder = write.folder();
    if (!abandoned_.contains(folder)) folders_.OnJournaled(folder, write.journal_size());
    if (!write.has_final_status()) continue;
    std::optional<ExperimentWriter> writer;
    if (auto found = ended.extract(folder)) writer = std::move(found.mapped());
    fibers_.Spawn([this, folder, writer = std::move(writer)]() mutable {
      CloseFolder(folder, std::move(writer));
    });
  }
}

// One that the store has given up has no writer.
void Shell::CloseFolder(const std::string& folder, std::optional<ExperimentWriter> writer) {
  // SQLite moves its log into the database only when the last connection to close can write.
  folders_.CloseReaders(folder);
  if (writer) {
    ThreadPool(1).Run([&] {
      WarnOf(WithContext(writer->Finish(), folder + " is not complete"));
      writer.reset();
    });
    WarnOf(WithStore([&](Store& store) { return store.Deactivate(folder); }));
    written_.Notify();
  }
  folders_.Remove(folder);
  committed_.NotifyAll();
}

void Shell::OnSuggested(SearchJob job, Suggestion suggestion) {
  if (closing_) return;
  // What is posted to a loop runs on its scheduler's small stack.
  fibers_.Spawn([this, job = std::move(job), suggestion = std::move(suggestion)]() mutable {
    if (!closing_) Change().OnSuggested(job, std::move(suggestion));
  });
}

void Shell::Probe(NodeId node, const std::string& address) {
  const absl::StatusOr<Address> parsed = ParseAddress(address, 0);
  if (closing_ || !parsed.ok() || !probing_.insert(node).second) return;
  fibers_.Spawn([this, node, target = *parsed] {
    const std::optional<bool> accepted = PortAccepts(target, resolver_);
    if (accepted && !closing_) Change().cluster().OnProbed(node, *accepted);
    probing_.erase(node);
  });
}

void Shell::RunTicks() {
  Duration waited = TimeWaitedForCpu();
  while (!closing_) {
    const Duration before = std::exchange(waited, TimeWaitedForCpu());
    Cluster& cluster = Change().cluster();
    cluster.OnStarved(waited - before);
    cluster.Tick();
    const Instant ticked = Clock::now();
    do {
      tick_interval_ = core_->cluster().TickInterval();
    } while (!closing_ && tick_sooner_.Wait(ticked + tick_interval_));
  }
}

void Shell::RunSyncs() {
  while (written_.Wait() && SleepUntil(Clock::now() + kSyncInterval)) Sync();
}

void Shell::Sync() {
  for (const std::string& file : WithStore([](Store& store) { return store.TakeUnsynced(); })) {
    WarnOf(sync_thread_.Run([&] { return SyncPath(file); }));
  }
}

bool Shell::SleepUntil(Instant deadline) {
  if (!closing_) closed_.Wait(deadline);
  return !closing_;
}

}  // namespace covey::head
