#include "common/view/progress.h"

#include <algorithm>
#include <array>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "common/text.h"
#include "common/view/layout.h"

namespace covey {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr Duration kQuietBeforeReason = std::chrono::seconds(10);
constexpr Duration kFirstProgressGap = std::chrono::seconds(5);
constexpr Duration kLongestProgressGap = std::chrono::minutes(10);
constexpr Seconds kLongestEstimate = std::chrono::days(365);
constexpr size_t kWidestNotice = 500;
constexpr size_t kWidestBar = 32;
constexpr size_t kNarrowestBar = 8;
constexpr size_t kIdsListed = 5;

// A group past these holds all other failures, whatever their cause.
constexpr int kMostFailureGroups = 50;

// In whole seconds, which keeps a ticking clock steady.
std::string ClockText(Duration duration) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(duration);
  return seconds.count() > 0 ? FormatDuration(seconds) : "0 s";
}

std::string Bar(double share, size_t width) {
  std::string bar(static_cast<size_t>(std::clamp(share, 0.0, 1.0) * width), '=');
  if (bar.size() < width) bar += '>';
  bar.resize(width, ' ');
  return absl::StrCat("[", bar, "]");
}

// "trials 3 and 7", "trials 1, 2, 3, 4, 5 and 20 more".
std::string DescribeMembers(const v1::FailureGroup& group) {
  std::vector<std::string> words;
  for (const int64_t id : group.ids()) {
    if (words.size() < kIdsListed) words.push_back(absl::StrCat(id));
  }
  if (const int64_t rest = group.count() - std::ssize(words); rest > 0) {
    words.push_back(absl::StrCat(rest, " more"));
  }
  return absl::StrCat(group.count() == 1 ? "trial " : "trials ", JoinWords(words));
}

// Enough to tell which of the failures shown earlier is meant, without its advice all over again.
std::string Recap(const v1::TrialError& error) {
  switch (error.kind()) {
    case v1::TrialError::NOT_STARTED:
      return "could not start";
    case v1::TrialError::NO_METRIC:
      return "gave no value for the objective";
    case v1::TrialError::NODES_LOST:
      return "lost their nodes";
    case v1::TrialError::OUT_OF_MEMORY:
      return "ran out of memory";
    case v1::TrialError::UNPLACEABLE:
      return "fit on no node";
    default: {
      std::string text = error.message();
      if (text.starts_with("was ")) text.replace(0, 3, "were");
      // The group's last lines may differ in their numbers.
      const std::string detail = DescribeError(error).substr(error.message().size());
      return detail.empty() ? text : absl::StrCat(text, "; the first printed", detail);
    }
  }
}

Tone EndTone(v1::ExperimentStatus::State state) {
  if (state == v1::ExperimentStatus::SUCCEEDED) return Tone::kGood;
  return state == v1::ExperimentStatus::FAILED ? Tone::kBad : Tone::kWarning;
}

}  // namespace

ProgressView::ProgressView(ProgressOptions options, v1::ExperimentStatus first, Instant now,
                           absl::Time date)
    : options_(std::move(options)),
      start_(now),
      start_date_(date),
      status_(first),
      updated_(now),
      last_activity_(now),
      progress_gap_(kFirstProgressGap),
      next_progress_(now + kFirstProgressGap),
      shown_finished_(Finished(first.counts())),
      finished_before_(shown_finished_) {
  trial_seconds_ = SecondsInRunningTrials(now);
  if (options_.opening == Opening::kResumed || options_.opening == Opening::kStopping) {
    for (const v1::FailureGroup& group : first.failures()) {
      known_failures_.insert(group.first().id());
    }
  }
  if (!HasEnded(first) && options_.detail != Detail::kTrouble) NoteOpening();
  Update(std::move(first), now);
}

void ProgressView::Update(v1::ExperimentStatus status, Instant now) {
  const v1::TrialCounts& before = status_.counts();
  trial_seconds_ += before.running() * Seconds(now - updated_).count();
  if (before.running() > 0 || Finished(before) != Finished(status.counts())) last_activity_ = now;
  status_ = std::move(status);
  updated_ = now;
  for (const v1::FailureGroup& group : status_.failures()) {
    if (known_failures_.insert(group.first().id()).second) NoteFailure(group.first());
  }
  const bool troubled =
      status_.state() != v1::ExperimentStatus::SUCCEEDED || !status_.failures().empty();
  if (HasEnded(status_) && (troubled || options_.detail != Detail::kTrouble)) NoteEnd(now);
}

Lines ProgressView::TakeNotices(Instant now) {
  if (!status_.notice().empty() && shown_messages_.insert(status_.notice()).second) {
    notices_.push_back({status_.notice(), Tone::kWarning});
  }
  if (!HasEnded(status_)) {
    if (options_.detail == Detail::kNotices) NoteProgress(now);
    NoteWait(now);
  }
  return std::exchange(notices_, {});
}

void ProgressView::NoteOpening() {
  static constexpr std::array kVerbs = {"started", "resumed", "watching", "stopping"};
  const v1::TrialCounts& counts = status_.counts();
  std::string size =
      counts.has_planned() ? Plural(counts.planned(), "trial") : "no limit on trials";
  if (Finished(counts) > 0) absl::StrAppend(&size, ", ", Finished(counts), " done");
  notices_.push_back(
      {absl::StrCat(kVerbs[static_cast<size_t>(options_.opening)], " ", status_.id(), " (", size,
                    options_.place.empty() ? ")" : ") on ", options_.place)});
}

void ProgressView::NoteFailure(const v1::Trial& trial) {
  const v1::TrialError& error = trial.error();
  const auto detail = [&](absl::string_view label, absl::string_view text) {
    notices_.push_back({absl::StrCat("  ", label, text)});
  };
  shown_messages_.insert(error.message());
  notices_.push_back({absl::StrCat("trial ", trial.id(), " ", error.message()), Tone::kBad});
  if (trial.parameters().values_size() > 0) {
    detail("parameters: ", Fit(DescribePoint(trial.parameters()), kWidestNotice));
  }
  // An exception with no traceback is in the message already.
  if (const absl::string_view output = absl::StripTrailingAsciiWhitespace(error.last_output());
      !output.empty() &&
      (error.kind() != v1::TrialError::RAISED || !absl::EndsWith(error.message(), output))) {
    for (const absl::string_view line : absl::StrSplit(output, '\n')) {
      detail("| ", Fit(line, kWidestNotice));
    }
  }
  if (error.log().empty()) return;
  detail("log: ", error.log());
  if (!options_.hints.name.empty()) {
    detail("read it with: ", options_.hints.Command("logs", absl::StrCat(" ", trial.id())));
  }
}

void ProgressView::NoteEnd(Instant now) {
  const v1::TrialCounts& counts = status_.counts();
  std::string text = absl::StrCat(status_.id(), " ", StateName(status_.state()));
  const bool ran_here =
      options_.opening == Opening::kStarted || options_.opening == Opening::kResumed;
  if (ran_here && now > start_) absl::StrAppend(&text, " after ", FormatDuration(now - start_));
  absl::StrAppend(&text, ": ", FinishedOfPlanned(counts), " trials done");
  if (counts.succeeded() != Finished(counts)) {
    absl::StrAppend(&text, " (", DescribeCounts(counts), ")");
  }
  notices_.push_back({std::move(text), EndTone(status_.state())});

  const std::string& reason = status_.state_reason();
  const auto repeats = [&](const std::string& shown) { return absl::StrContains(reason, shown); };
  const bool obvious = (status_.state() == v1::ExperimentStatus::SUCCEEDED &&
                        Finished(counts) == counts.planned()) ||
                       (status_.state() == v1::ExperimentStatus::STOPPED && stop_expected_);
  if (!reason.empty() && !obvious && std::ranges::none_of(shown_messages_, repeats)) {
    notices_.push_back({absl::StrCat("  ", reason)});
  }
  for (int i = 0; i < status_.failures_size(); ++i) {
    const v1::FailureGroup& group = status_.failures(i);
    if (group.count() == 1) continue;
    const std::string cause =
        i < kMostFailureGroups ? Recap(group.first().error()) : "failed in other ways";
    notices_.push_back(
        {Fit(absl::StrCat("  ", DescribeMembers(group), " ", cause), kWidestNotice)});
  }
}

void ProgressView::NoteProgress(Instant now) {
  const v1::TrialCounts& counts = status_.counts();
  if (now < next_progress_ || Finished(counts) == shown_finished_) return;
  shown_finished_ = Finished(counts);
  progress_gap_ = std::min(2 * progress_gap_, kLongestProgressGap);
  next_progress_ = now + progress_gap_;
  std::string text = absl::StrCat(FinishedOfPlanned(counts), " trials done (",
                                  DescribeCounts(counts), ") in ", DescribeTime(now));
  if (status_.has_best()) absl::StrAppend(&text, "; best ", DescribeBestValue(status_));
  notices_.push_back({std::move(text)});
}

void ProgressView::NoteWait(Instant now) {
  const std::string& reason = status_.wait_reason();
  if (status_.counts().running() > 0 || now - last_activity_ < kQuietBeforeReason ||
      reason.empty() || reason == shown_wait_reason_ || shown_messages_.contains(reason)) {
    return;
  }
  shown_wait_reason_ = reason;
  notices_.push_back({reason, Tone::kWarning});
}

Duration ProgressView::Age(const v1::Trial& trial, Instant now) const {
  if (!trial.has_start_time()) return {};
  const Duration age =
      now - start_ + absl::ToChronoMilliseconds(start_date_ - FromProto(trial.start_time()));
  return std::max(age, Duration{});  // The head's clock may be ahead of this host's.
}

// A status lists only some of the running trials. They stand for the rest.
double ProgressView::SecondsInRunningTrials(Instant now) const {
  if (status_.running().empty()) return 0;
  Seconds sum{};
  for (const v1::Trial& trial : status_.running()) sum += Age(trial, now);
  return sum.count() * status_.counts().running() / status_.running_size();
}

// From the mean length of a trial rather than the rate of results, which is far off until the first
// wave of parallel trials has ended.
std::optional<Duration> ProgressView::TimeLeft(Instant now) const {
  const v1::TrialCounts& counts = status_.counts();
  const int64_t finished = Finished(counts) - finished_before_;
  if (!counts.has_planned() || finished <= 0 || counts.running() == 0 ||
      status_.state() != v1::ExperimentStatus::RUNNING) {
    return std::nullopt;
  }
  const double mean = (trial_seconds_ - SecondsInRunningTrials(updated_)) / finished;
  const double work = mean * (counts.planned() - Finished(counts)) - SecondsInRunningTrials(now);
  const Seconds left(work / counts.running());
  if (left.count() <= 0 || left > kLongestEstimate) return std::nullopt;
  return std::chrono::ceil<std::chrono::seconds>(left);
}

std::string ProgressView::DescribeTime(Instant now) const {
  const std::optional<Duration> left = TimeLeft(now);
  return absl::StrCat(ClockText(now - start_),
                      left ? absl::StrCat(", about ", ClockText(*left), " left") : "");
}

std::string ProgressView::Headline(Instant now, size_t columns) const {
  // Room for the longest text beside the bar, so that the bar keeps its width.
  constexpr size_t kTextRoom = 56;
  const v1::TrialCounts& counts = status_.counts();
  std::string text = absl::StrCat(FinishedOfPlanned(counts), " trials  ", DescribeTime(now));
  if (counts.planned() <= 0) return text;
  const size_t width =
      std::clamp(columns, kTextRoom + kNarrowestBar, kTextRoom + kWidestBar) - kTextRoom;
  return absl::StrCat(Bar(static_cast<double>(Finished(counts)) / counts.planned(), width), " ",
                      text);
}

Lines ProgressView::Frame(Instant now, ScreenSize size) const {
  if (options_.detail != Detail::kFrames || HasEnded(status_)) return {};
  Lines frame = {{Headline(now, size.columns), Tone::kStrong}};
  const auto add = [&](std::string text, Tone tone) {
    if (!text.empty()) frame.push_back({std::move(text), tone});
  };
  add(DescribeCounts(status_.counts()), Tone::kPlain);
  if (status_.has_best()) {
    add(absl::StrCat("best: ", DescribeBestValue(status_), " in trial ", status_.best().id(), "  ",
                     DescribePoint(status_.best().parameters(), ShortValue)),
        Tone::kGood);
  }
  if (!status_.front().empty()) add("front: " + DescribeFront(status_), Tone::kGood);

  // Below the trials go a count of the others, a reason and the cursor.
  const size_t room = size.rows - std::min(size.rows, frame.size() + 3);
  std::vector<Row> rows;
  for (const v1::Trial& trial : status_.running()) {
    if (rows.size() == room) break;
    rows.push_back({absl::StrCat("  trial ", trial.id()), trial.node(), ClockText(Age(trial, now)),
                    trial.step() > 0 ? absl::StrCat("step ", trial.step()) : "",
                    Fit(DescribePoint(trial.parameters(), ShortValue), size.columns * 2 / 5),
                    DescribeMetrics(trial, status_.objective())});
  }
  for (std::string& line : FormatColumns(rows)) add(std::move(line), Tone::kPlain);
  if (const int64_t rest = status_.counts().running() - std::ssize(rows); rest > 0 && room > 0) {
    add(absl::StrCat("  and ", rest, " more"), Tone::kFaint);
  }
  if (status_.state() == v1::ExperimentStatus::STOPPING) {
    add(stop_expected_ ? "" : "stopping: " + status_.state_reason(), Tone::kWarning);
  } else {
    add(status_.wait_reason(), Tone::kFaint);
  }
  return frame;
}

std::string FormatBest(const v1::ExperimentStatus& status) {
  const v1::Trial& best = status.best();
  std::vector<Row> rows = {{"best trial", absl::StrCat(best.id())},
                           {"parameters", DescribePoint(best.parameters())},
                           {"metrics", DescribeMetrics(best, status.objective(), FormatNumber)},
                           {"front", DescribeFront(status)}};
  std::erase_if(rows, [](const Row& row) { return row.back().empty(); });
  return FormatTable(rows);
}

bool FoundNoNode(const v1::ExperimentStatus& status) {
  return std::ranges::any_of(status.failures(), [](const v1::FailureGroup& group) {
    return group.first().error().kind() == v1::TrialError::UNPLACEABLE;
  });
}

bool HasWorkLeft(const v1::ExperimentStatus& status) {
  const v1::TrialCounts& counts = status.counts();
  return status.state() != v1::ExperimentStatus::SUCCEEDED && !status.head_is_down() &&
         (status.state() != v1::ExperimentStatus::FAILED || !counts.has_planned() ||
          Finished(counts) < counts.planned() || FoundNoNode(status));
}

}  // namespace covey
