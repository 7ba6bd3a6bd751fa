#include "head/autoscale/fleet.h"

#include <algorithm>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "common/check.h"
#include "common/text.h"

namespace covey::head {
namespace {

using namespace std::chrono_literals;
using enum Launch::Stage;

constexpr Duration kFirstBackOff = 2s;
constexpr Duration kLongestBackOff = 5min;

// A node that has only fallen silent often returns, and a new one may be hours away.
constexpr Duration kTimeToReturn = 30s;

// A worker that ends sooner than this, untold, would be launched again and again.
constexpr Duration kShortestLife = 10s;

Duration BackOff(int failures) {
  return std::min(kLongestBackOff, kFirstBackOff * (1 << std::min(failures - 1, 10)));
}

LaunchKey KeyOf(const Launch& launch) {
  const internal::AutoscalerRecord& record = launch.record;
  return {record.name(), record.type(), record.index(), record.handle()};
}

std::string TextOf(const absl::Status& status) { return ToUtf8(status.message()); }

}  // namespace

Launch::Stage Launch::stage() const {
  if (record.stopping()) return kStopping;
  return record.node() == 0 ? kStarting : kJoined;
}

Fleet::Fleet(const AutoscalerSettings& settings, const std::vector<std::string>& records,
             uint64_t incarnation, Cluster& cluster, Rows& rows, std::vector<std::string>& log)
    : settings_(settings),
      cluster_(cluster),
      rows_(rows),
      log_(log),
      prefix_(absl::StrFormat("covey-%012x-", incarnation >> 16)),
      track_records_(settings.types.size()) {
  const Instant now = cluster_.now();
  for (const std::string& bytes : records) {
    Launch launch = {.deadline = now + settings_.launch_timeout, .needed_at = now};
    if (!launch.record.ParseFromString(bytes)) continue;
    const std::string name = launch.record.name();
    if (launch.record.provider() != settings_.provider) {
      log_.push_back(absl::StrCat(name, " is left alone, since it was launched with the provider ",
                                  JsonQuote(launch.record.provider())));
      foreign_.insert(name);
      continue;
    }
    const auto type = std::ranges::find(settings_.types, launch.record.type(), &NodeType::name);
    if (type != settings_.types.end()) launch.type = type - settings_.types.begin();
    launch.joined_at = now - kShortestLife;
    if (launch.stage() == kStopping) launch.stop_at = now;
    Launch& restored = launches_[name] = std::move(launch);
    if (restored.stage() == kJoined && !cluster_.members().FindLive(restored.node())) {
      OnLost(restored, nullptr);
    }
  }
}

void Fleet::Store(const Launch& launch) {
  rows_.Put(Rows::Kind::kAutoscaler, launch.record.name(), [&](internal::RuntimeRecord& row) {
    row.set_autoscaler(launch.record.SerializeAsString());
  });
}

// Starting.

int Fleet::ChooseIndex(size_t type) const {
  std::set<int> taken;
  for (const auto& [name, launch] : launches_) {
    if (launch.type == type) taken.insert(launch.record.index());
  }
  const std::map<int, uint64_t>& failed = track_records_[type].failed_indexes;
  std::optional<int> best;
  const int count = std::max(settings_.types[type].max, settings_.types[type].hosts);
  for (int index = 0; index < count; ++index) {
    if (taken.contains(index)) continue;
    if (!failed.contains(index)) return index;
    if (!best || failed.at(index) < failed.at(*best)) best = index;
  }
  COVEY_CHECK(best);
  return *best;
}

void Fleet::Add(size_t type, absl::Time date) {
  Launch launch = {.type = type,
                   .in_call = true,
                   .needed_at = cluster_.now(),
                   .after_failures = track_records_[type].failures};
  const std::string name = absl::StrCat(prefix_, ++last_number_);
  launch.record.set_name(name);
  launch.record.set_type(settings_.types[type].name);
  launch.record.set_index(ChooseIndex(type));
  launch.record.set_provider(settings_.provider);
  launch.record.set_asked_seconds(absl::ToUnixSeconds(date));
  Store(launch);
  // A node that no head knows of would cost money for ever.
  rows_.Sync();
  calls_.starts.push_back(KeyOf(launch));
  log_.push_back(absl::StrCat("asking for ", name, ", of type ", JsonQuote(launch.record.type())));
  launches_.emplace(name, std::move(launch));
}

void Fleet::OnStarted(const std::string& name, const absl::StatusOr<std::string>& handle) {
  Launch& launch = launches_.at(name);
  launch.in_call = false;
  if (handle.ok()) {
    launch.record.set_handle(ToUtf8(*handle));
    launch.deadline = cluster_.now() + settings_.launch_timeout;
    Store(launch);
  }
  if (launch.stage() == kStopping) return CallStop(launch);
  if (launch.stage() == kStarting && !handle.ok()) Fail(launch, TextOf(handle.status()));
}

void Fleet::OnSurvey(const absl::StatusOr<Survey>& survey) {
  next_survey_ = cluster_.now() + *settings_.survey_interval;
  const std::string error = survey.ok() ? "" : TextOf(survey.status());
  if (std::exchange(survey_error_, error) != error && !survey.ok()) log_.push_back(error);
  for (const std::string& name : std::exchange(surveyed_, {})) {
    const auto found = launches_.find(name);
    if (!survey.ok() || found == launches_.end() || found->second.stage() != kStarting) continue;
    Launch& launch = found->second;
    const Sighting sighting = survey->contains(name) ? survey->at(name) : Sighting();
    launch.reason = ToUtf8(sighting.reason);
    if (launch.record.handle().empty() && !sighting.handle.empty()) {
      launch.record.set_handle(ToUtf8(sighting.handle));
      Store(launch);
    }
    if (std::exchange(launch.is_queued, sighting.state == Sighting::State::kWaiting)) {
      launch.deadline = cluster_.now() + settings_.launch_timeout;
    }
    if (sighting.state != Sighting::State::kGone) continue;
    Fail(launch, launch.reason.empty() ? "it ended before its worker joined" : launch.reason);
  }
}

void Fleet::Blame(const Launch& launch, const std::string& error) {
  if (!launch.type) return;
  TrackRecord& track = track_records_[*launch.type];
  // Those that were asked for together count as one.
  track.failures = std::max(track.failures, launch.after_failures + 1);
  track.error = error;
  track.retry_at = cluster_.now() + BackOff(track.failures);
  track.failed_indexes[launch.record.index()] = ++last_failure_;
  log_.push_back(absl::StrCat(launch.record.name(), " has failed: ", error));
}

void Fleet::Credit(const Launch& launch) {
  if (!launch.type) return;
  TrackRecord& track = track_records_[*launch.type];
  track = {.failed_indexes = std::move(track.failed_indexes)};
  track.failed_indexes.erase(launch.record.index());
}

void Fleet::Fail(Launch& launch, const std::string& error) {
  Blame(launch, error);
  Stop(launch.record.name(), error);
}

// Nodes.

const Launch* Fleet::Observe(const Node& node) {
  const std::string& name = node.record.info().launch();
  if (name.empty() || foreign_.contains(name)) return nullptr;
  const auto found = launches_.find(name);
  Launch* const launch = found == launches_.end() ? nullptr : &found->second;
  if (launch && launch->stage() == kJoined && launch->node() == node.id()) {
    node.lost_reason ? OnLost(*launch, &node) : void(launch->stop_at = kNever);
    return nullptr;
  }
  if (node.lost_reason) return nullptr;
  if (!launch || launch->stage() != kStarting) {
    // It comes too late, or is a second worker, and nobody would stop it.
    if (!node.told_to_drain) cluster_.Drain(node.id());
    return nullptr;
  }
  launch->record.set_node(Raw(node.id()));
  launch->joined_at = cluster_.now();
  launch->reason.clear();
  Store(*launch);
  return launch;
}

void Fleet::OnLost(Launch& launch, const Node* node) {
  if (launch.stop_at != kNever) return;
  const Instant now = cluster_.now();
  const bool has_left = node && (node->draining || node->told_to_drain || !node->fell_silent);
  if (!has_left) return void(launch.stop_at = now + kTimeToReturn);
  if (node->told_to_drain || now - launch.joined_at >= kShortestLife) {
    return Stop(launch.record.name(), absl::StrCat(node->name(), " has left"));
  }
  Fail(launch, absl::StrCat(node->name(), " ended ", FormatDuration(now - launch.joined_at),
                            " after it had joined"));
}

// Stopping.

void Fleet::Stop(const std::string& name, std::string reason) {
  Launch& launch = launches_.at(name);
  if (launch.stage() == kStopping) return;
  launch.record.set_stopping(true);
  launch.reason = std::move(reason);
  Store(launch);
  const Node* node = cluster_.members().FindLive(launch.node());
  if (node) cluster_.Drain(node->id());
  if (!launch.in_call) CallStop(launch);
}

void Fleet::CallStop(Launch& launch) {
  launch.in_call = true;
  launch.stop_at = kNever;
  calls_.stops.push_back(KeyOf(launch));
}

void Fleet::OnStopped(const std::string& name, const absl::Status& status) {
  Launch& launch = launches_.at(name);
  launch.in_call = false;
  if (!status.ok()) {
    launch.reason = TextOf(status);
    launch.stop_at = cluster_.now() + BackOff(++launch.failed_stops);
    return log_.push_back(absl::StrCat(name, " could not be stopped: ", launch.reason));
  }
  log_.push_back(absl::StrCat(name, " is stopped"));
  rows_.Erase(Rows::Kind::kAutoscaler, name);
  launches_.erase(name);
}

void Fleet::Tick() {
  const Instant now = cluster_.now();
  const bool surveys = settings_.survey_interval && surveyed_.empty() && now >= next_survey_;
  for (auto& [name, launch] : launches_) {
    if (launch.stage() == kJoined && now >= launch.stop_at) Stop(name, "its node is lost");
    if (launch.in_call) continue;
    if (launch.stage() == kStopping && now >= launch.stop_at) CallStop(launch);
    if (launch.stage() != kStarting) continue;
    if (!launch.is_queued && now >= launch.deadline) {
      Fail(launch, "its worker did not join within " + FormatDuration(settings_.launch_timeout));
    } else if (surveys) {
      surveyed_.push_back(name);
      calls_.survey.push_back(KeyOf(launch));
    }
  }
  if (surveyed_.empty() && surveys) survey_error_.clear();
}

void Fleet::CheckInvariants() const {
  std::set<std::pair<std::string, int>> places;
  for (const auto& [name, launch] : launches_) {
    COVEY_CHECK(places.emplace(launch.record.type(), launch.record.index()).second);
    // Nothing is left as it is for ever.
    const bool has_next_step = launch.stage() == kStarting
                                   ? launch.deadline != kNever
                                   : launch.stage() == kJoined || launch.stop_at != kNever;
    COVEY_CHECK(launch.in_call || has_next_step);
  }
}

}  // namespace covey::head
