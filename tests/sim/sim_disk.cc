#include "tests/sim/sim_disk.h"

#include "common/check.h"

namespace covey::sim {

head::ExperimentState SimDisk::Folder::Load(head::ExperimentState::Purpose purpose) const {
  head::ExperimentState state(record, purpose);
  if (progress) state.progress = *progress;
  for (const auto& [id, trial] : trials) state.Load(trial);
  return state;
}

bool SimDisk::Apply(const internal::StoreBatch& batch, const std::function<bool()>& goes_on) {
  for (const internal::ExperimentWrite& write : batch.experiments()) {
    std::map<std::string, std::string>& saved = checkpoints[write.folder()];
    for (const internal::ExperimentWrite::Placement& placement : write.placements()) {
      if (!goes_on()) return false;
      if (saved.contains(placement.from())) saved[placement.to()] = saved[placement.from()];
      COVEY_CHECK(saved.contains(placement.to()));
      if (!placement.copy()) saved.erase(placement.from());
    }
  }
  if (!batch.experiments().empty() && !goes_on()) return false;
  Commit(batch);
  for (const internal::ExperimentWrite& write : batch.experiments()) {
    std::map<std::string, std::string>& saved = checkpoints[write.folder()];
    for (const std::string& path : write.removals()) {
      if (!goes_on()) return false;
      saved.erase(path);
    }
    for (const internal::TrialRecord& record : write.trials()) {
      const v1::Trial& trial = record.trial();
      COVEY_CHECK(!trial.has_checkpoint() || saved.contains(trial.checkpoint().checkpoint()));
    }
  }
  return true;
}

void SimDisk::Sync() {
  synced_folders = folders;
  synced_rows = rows;
}

void SimDisk::LoseUnsynced() {
  folders = synced_folders;
  rows = synced_rows;
}

void SimDisk::Commit(const internal::StoreBatch& batch) {
  for (const internal::StoreBatch::NodeWrite& write : batch.nodes()) {
    const int number = write.node().number();
    last_node_number = std::max(last_node_number, number);
    nodes[number] = write.node();
    if (write.lost()) nodes.erase(number);
  }
  for (const internal::RuntimeRow& row : batch.rows()) {
    rows[row.key()] = row.record();
    if (row.record().empty()) rows.erase(row.key());
  }
  if (!batch.nodes().empty() || batch.sync_rows()) synced_rows = rows;
  for (const internal::ExperimentWrite& write : batch.experiments()) Commit(write);
}

void SimDisk::Commit(const internal::ExperimentWrite& write) {
  Folder& folder = folders.at(write.folder());
  for (const internal::ExperimentWrite::Log& log : write.logs()) {
    std::string& text = folder.logs[{log.trial(), log.attempt()}];
    COVEY_CHECK(log.offset() == text.size());
    text += log.data();
  }
  for (const internal::ExperimentWrite::Entry& entry : write.journal()) {
    if (entry.has_changed()) continue;
    std::vector<v1::Report>& reports = folder.reports[{entry.trial(), entry.attempt()}];
    COVEY_CHECK(entry.first_line() == reports.size() + 1);
    reports.insert(reports.end(), entry.reports().begin(), entry.reports().end());
  }
  for (const internal::TrialRecord& trial : write.trials()) {
    internal::TrialRecord& stored = folder.trials[trial.trial().id()];
    const bool is_revived = folder.revived.erase(trial.trial().id()) > 0;
    COVEY_CHECK(stored.finish_order() == 0 || is_revived);
    stored = trial;
  }
  if (write.has_record()) folder.record = write.record();
  if (write.has_progress()) folder.progress = write.progress();
  if (write.has_final_status() || write.has_record() || !write.placements().empty() ||
      !write.removals().empty()) {
    synced_folders[write.folder()] = folder;
  }
}

}  // namespace covey::sim
