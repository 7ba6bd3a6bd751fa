#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <absl/time/time.h>

#include "common/status.h"
#include "covey/internal/autoscaler_store.pb.h"
#include "head/autoscale/provider.h"
#include "head/runtime/mail.h"

namespace covey::head {

// One node that has been asked for.
struct Launch {
  enum class Stage { kStarting, kJoined, kStopping };

  internal::AutoscalerRecord record;

  // Its index among the settings' types, unless they no longer have it.
  std::optional<size_t> type;

  // The provider has yet to answer a start or a stop.
  bool in_call = false;

  // While it is starting: when it is given up, unless it waits in the provider's queue; and when it
  // is taken to have been needed last.
  Instant deadline = kNever;
  bool is_queued = false;
  Instant needed_at;

  // How many launches of its type had failed in a row when it was asked for.
  int after_failures = 0;

  Instant joined_at;

  // Once its node is lost, and after a stop has failed: when to stop it.
  Instant stop_at = kNever;
  int failed_stops = 0;

  // A whole clause: what the provider last said of it, or why it is stopped.
  std::string reason;

  Stage stage() const;
  NodeId node() const { return NodeId{record.node()}; }
};

// How the launches of one type have fared.
struct TrackRecord {
  // Since the last that succeeded.
  int failures = 0;
  std::string error;
  Instant retry_at;

  // For each index with which one has failed, a number that is higher for a later failure.
  std::map<int, uint64_t> failed_indexes;
};

// Sees each launch through, from the call that starts it to the one that stops it, and stores it
// before the first. It does not decide which there should be. Not thread-safe.
class Fleet {
 public:
  // Goes on from the `records` of the previous head. Names are made from `incarnation`. The
  // references must outlive this.
  Fleet(const AutoscalerSettings& settings, const std::vector<std::string>& records,
        uint64_t incarnation, Cluster& cluster, Rows& rows, std::vector<std::string>& log);

  // Fewer than the type's max must exist.
  void Add(size_t type, absl::Time date);

  // `reason` is a whole clause. Safe to repeat.
  void Stop(const std::string& name, std::string reason);

  // Counts against its type, and does not stop it.
  void Blame(const Launch& launch, const std::string& error);

  void MarkNeeded(const std::string& name) { launches_.at(name).needed_at = cluster_.now(); }

  // Brings the node's launch up to date with it. Returns that launch if it has just joined, in
  // which case the caller must Blame or Credit it.
  const Launch* Observe(const Node& node);
  void Credit(const Launch& launch);

  // Gives up what is overdue, and makes the calls that are due.
  void Tick();

  // See Core.
  ProviderCalls TakeCalls() { return std::exchange(calls_, {}); }
  void OnStarted(const std::string& name, const absl::StatusOr<std::string>& handle);
  void OnStopped(const std::string& name, const absl::Status& status);
  void OnSurvey(const absl::StatusOr<Survey>& survey);

  // By name, which is by age among those of one head.
  struct ByName {
    bool operator()(const std::string& a, const std::string& b) const {
      return a.size() == b.size() ? a < b : a.size() < b.size();
    }
  };
  const std::map<std::string, Launch, ByName>& all() const { return launches_; }
  const TrackRecord& track_record(size_t type) const { return track_records_[type]; }

  // Set while surveys fail.
  const std::string& survey_error() const { return survey_error_; }

  void CheckInvariants() const;

 private:
  void Store(const Launch& launch);
  void Fail(Launch& launch, const std::string& error);
  void OnLost(Launch& launch, const Node* node);
  void CallStop(Launch& launch);
  int ChooseIndex(size_t type) const;

  const AutoscalerSettings& settings_;
  Cluster& cluster_;
  Rows& rows_;
  std::vector<std::string>& log_;
  const std::string prefix_;

  std::map<std::string, Launch, ByName> launches_;
  std::vector<TrackRecord> track_records_;

  // Those that an earlier head made with another provider.
  std::set<std::string> foreign_;

  ProviderCalls calls_;
  uint64_t last_number_ = 0;
  uint64_t last_failure_ = 0;

  // Those in the survey that is under way.
  std::vector<std::string> surveyed_;
  Instant next_survey_;
  std::string survey_error_;
};

}  // namespace covey::head
