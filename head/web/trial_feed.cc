#include "head/web/trial_feed.h"

#include <limits>
#include <ranges>
#include <vector>

#include <absl/hash/hash.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "common/secrets.h"
#include "common/value.h"
#include "head/tune/objectives.h"
#include "head/web/json.h"

namespace covey::head {
namespace {

// A resume may take a failed one up again.
bool MayChange(const v1::Trial& trial) {
  return trial.state() != v1::Trial::SUCCEEDED && trial.state() != v1::Trial::STOPPED;
}

// The state that is shown is not the stored one once the trial's head has died.
size_t Fingerprint(const internal::TrialRecord& record, absl::string_view stored) {
  return absl::HashOf(stored, record.trial().state());
}

}  // namespace

absl::StatusOr<TrialFeed::Page> TrialFeed::Read(ExperimentReader& reader,
                                                absl::string_view cursor) {
  COVEY_RETURN_IF_ERROR(StartAnewIfReplaced(reader));
  const std::optional<Cursor> known = Decode(cursor);
  Cursor at = known.value_or(Cursor{.version = version_});
  if (!at.catching_up) COVEY_RETURN_IF_ERROR(FindChanges(reader));
  TrialColumns columns(metrics_);
  COVEY_RETURN_IF_ERROR(AddChanged(reader, at, columns));
  if (!columns.IsFull()) COVEY_RETURN_IF_ERROR(AddUnseen(reader, at, columns));
  COVEY_ASSIGN_OR_RETURN(const int64_t total, reader.CountTrials());

  Page page = {.more = columns.IsFull()};
  page.cursor = absl::StrCat(epoch_, ".", at.last_id, ".", at.version, ".", page.more ? 1 : 0);
  page.json =
      absl::StrCat(R"({"cursor":")", page.cursor, R"(","reset":)", FlagJson(!known), R"(,"more":)",
                   FlagJson(page.more), R"(,"total":)", total, ",", columns.Members(), "}");
  return page;
}

// A folder may be deleted, and its path taken by a new run.
absl::Status TrialFeed::StartAnewIfReplaced(ExperimentReader& reader) {
  COVEY_ASSIGN_OR_RETURN(const internal::ExperimentRecord record, reader.Record());
  if (!epoch_.empty() && submit_time_ == FromProto(record.submit_time())) return absl::OkStatus();
  *this = {};
  epoch_ = RandomKey();
  submit_time_ = FromProto(record.submit_time());
  for (const v1::Objective& objective : ObjectivesOf(record.experiment())) {
    metrics_.Admit(ObjectiveMetric(objective));
  }
  return absl::OkStatus();
}

std::optional<TrialFeed::Cursor> TrialFeed::Decode(absl::string_view text) const {
  const std::vector<absl::string_view> parts = absl::StrSplit(text, '.');
  Cursor cursor;
  const bool is_own = parts.size() == 4 && parts[0] == epoch_ &&
                      absl::SimpleAtoi(parts[1], &cursor.last_id) &&
                      absl::SimpleAtoi(parts[2], &cursor.version) &&
                      absl::SimpleAtob(parts[3], &cursor.catching_up);
  if (!is_own || cursor.last_id < 0 || cursor.last_id > last_id_) return std::nullopt;
  return cursor;
}

absl::Status TrialFeed::FindChanges(ExperimentReader& reader) {
  const auto keys = std::views::keys(watched_);
  const std::vector<int64_t> ids(keys.begin(), keys.end());
  return reader.VisitTrials(ids, [&](internal::TrialRecord& record, absl::string_view stored) {
    const int64_t id = record.trial().id();
    Watched& watched = watched_.at(id);
    if (const size_t now = Fingerprint(record, stored); now != watched.fingerprint) {
      changes_.erase(watched.version);
      watched = {now, ++version_};
      changes_[version_] = id;
    }
    if (!MayChange(record.trial())) watched_.erase(id);
    return true;
  });
}

absl::Status TrialFeed::AddChanged(ExperimentReader& reader, Cursor& cursor,
                                   TrialColumns& columns) const {
  std::vector<int64_t> ids;
  std::vector<int64_t> versions;
  for (auto change = changes_.upper_bound(cursor.version); change != changes_.end(); ++change) {
    if (change->second > cursor.last_id) continue;
    versions.push_back(change->first);
    ids.push_back(change->second);
  }
  size_t added = 0;
  COVEY_RETURN_IF_ERROR(
      reader.VisitTrials(ids, [&](internal::TrialRecord& record, absl::string_view /*stored*/) {
        columns.Add(record);
        ++added;
        return !columns.IsFull();
      }));
  cursor.version = columns.IsFull() ? versions[added - 1] : version_;
  return absl::OkStatus();
}

absl::Status TrialFeed::AddUnseen(ExperimentReader& reader, Cursor& cursor, TrialColumns& columns) {
  const auto add = [&](internal::TrialRecord& record, absl::string_view stored) {
    columns.Add(record);
    cursor.last_id = record.trial().id();
    if (cursor.last_id > last_id_) {
      last_id_ = cursor.last_id;
      if (MayChange(record.trial())) watched_[last_id_] = {Fingerprint(record, stored)};
    }
    return !columns.IsFull();
  };
  return reader.VisitTrials(cursor.last_id + 1, std::numeric_limits<int64_t>::max(), add);
}

}  // namespace covey::head
