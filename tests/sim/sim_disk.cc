#include "tests/sim/sim_disk.h"

#include "common/check.h"

namespace covey::sim {

head::ExperimentState SimDisk::Folder::Load() const {
  head::ExperimentState state(record);
  if (progress) state.progress = *progress;
  for (const auto& [id, trial] : trials) state.Load(trial);
  return state;
}

void SimDisk::Apply(const internal::StoreBatch& batch) {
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
  for (const internal::ExperimentWrite& write : batch.experiments()) {
    Folder& folder = folders.at(write.folder());
    for (const internal::ExperimentWrite::Log& log : write.logs()) {
      std::string& text = folder.logs[{log.trial(), log.attempt()}];
      COVEY_CHECK(log.offset() == text.size());
      text += log.data();
    }
    for (const internal::TrialRecord& trial : write.trials()) {
      internal::TrialRecord& stored = folder.trials[trial.trial().id()];
      COVEY_CHECK(stored.finish_order() == 0);
      stored = trial;
    }
    if (write.has_progress()) folder.progress = write.progress();
  }
}

}  // namespace covey::sim
