#include "cli/commands/follow.h"

#include <algorithm>
#include <csignal>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include "cli/commands/console.h"
#include "cli/commands/print_results.h"
#include "cli/view/resuming.h"
#include "common/loop.h"
#include "common/signals.h"
#include "common/text.h"
#include "common/thread_pool.h"

namespace covey::cli {
namespace {

constexpr Duration kTick = std::chrono::milliseconds(250);
constexpr Duration kRetryPause = std::chrono::milliseconds(200);
constexpr Duration kLongestBegin = std::chrono::seconds(30);
constexpr Duration kWaitAfterForce = std::chrono::seconds(1);
constexpr int64_t kMostTrialsListed = 20;

// Calls block, so each runs on a thread while its fiber waits. The first fiber draws and takes
// signals, and so stays responsive whatever the head does.
class Follower {
 public:
  Follower(Connection& connection, const Options& options, Opening opening)
      : connection_(connection), options_(options), opening_(opening) {}

  ~Follower() {
    leaving_ = true;
    connection_.client().Cancel();
    changed_.NotifyAll();
  }

  absl::StatusOr<int> Run(const Fd& interrupts, const Begin& begin) {
    const FdWatch watch(interrupts.get(), news_);
    fibers_.Spawn([&] {
      outcome_ = BeginAndWatch(begin);
      news_.Notify();
    });
    while (!outcome_ && Clock::now() < leave_by_) {
      news_.Wait(std::min(leave_by_, Clock::now() + kTick));
      while (const int signal = TakeSignal(interrupts)) OnSignal(signal);
      Draw(/*with_frame=*/true);
    }
    Draw(/*with_frame=*/false);
    if (!outcome_) return Leave();
    if (!outcome_->ok()) return Fail(*outcome_);
    return Conclude();
  }

 private:
  bool in_charge() const { return opening_ == Opening::kStarted || opening_ == Opening::kResumed; }

  void Note(std::string text, Tone tone = Tone::kWarning) {
    notices_.push_back({std::move(text), tone});
    news_.Notify();
  }

  void Draw(bool with_frame) {
    const Instant now = Clock::now();
    Lines notices = std::exchange(notices_, {});
    if (view_) std::ranges::move(view_->TakeNotices(now), std::back_inserter(notices));
    console_.Draw(notices, view_ && with_frame ? view_->Frame(now, console_.size()) : Lines{});
  }

  // Makes the call, and again for as long as the head is away.
  absl::Status Persist(Instant deadline, absl::FunctionRef<absl::Status(Client&)> call) {
    while (true) {
      absl::Status status = threads_.Run([&] { return call(connection_.client()); });
      if (!absl::IsUnavailable(status) || leaving_ || Clock::now() > deadline) return status;
      COVEY_RETURN_IF_ERROR(connection_.Recover());
      if (!connection_.is_private() && !std::exchange(head_is_away_, true)) {
        Note(absl::StrCat("lost contact with ", connection_.Describe(),
                          "; trials run on, and this goes on when it is back"));
      }
      changed_.Wait(Clock::now() + kRetryPause);
    }
  }

  absl::Status BeginAndWatch(const Begin& begin) {
    v1::ExperimentStatus first;
    COVEY_RETURN_IF_ERROR(Persist(Clock::now() + kLongestBegin, [&](Client& client) {
      COVEY_ASSIGN_OR_RETURN(first, begin(client));
      return absl::OkStatus();
    }));
    folder_ = first.folder();
    hints_ = HintsFor(first, options_);
    view_.emplace(ProgressOptions{opening_, connection_.Describe(), hints_,
                                  console_.live() ? Detail::kFrames : Detail::kNotices},
                  first, Clock::now(), absl::Now());
    changed_.NotifyAll();
    news_.Notify();
    if (HasEnded(first)) return absl::OkStatus();

    Loop& loop = Loop::Current();
    return Persist(kNever, [&](Client& client) {
      return client.Watch(folder_, [&](const v1::ExperimentStatus& status) {
        loop.Post([this, status] { OnStatus(status); });
      });
    });
  }

  void OnStatus(const v1::ExperimentStatus& status) {
    if (std::exchange(head_is_away_, false))
      Note(connection_.Describe() + " is back", Tone::kPlain);
    if (!HasEnded(view_->status())) view_->Update(status, Clock::now());
    news_.Notify();
  }

  void OnSignal(int signal) {
    if (signal == SIGCONT) {
      console_ = Console();  // The shell has written over the frame.
      return;
    }
    ++interrupts_;
    if (!in_charge() || interrupts_ > 2) {
      leave_by_ = Clock::now();
      return;
    }
    const bool force = interrupts_ == 2;
    Note(force ? "stopping at once"
               : "stopping: trials get time to save; Ctrl-C again stops them at once");
    if (force) leave_by_ = Clock::now() + kWaitAfterForce;
    fibers_.Spawn([this, force] { SendStop(force); });
  }

  void SendStop(bool force) {
    while (!view_ && !leaving_) changed_.Wait();
    if (leaving_) return;
    view_->ExpectStop();
    const absl::Status status =
        Persist(kNever, [&](Client& client) { return client.Stop(folder_, force).status(); });
    if (!status.ok()) Note(absl::StrCat("cannot stop it: ", status.message()), Tone::kBad);
  }

  void SayHowToResume() const {
    if (view_->status().runs_function()) return Say(HowToResumeFunction(view_->status()));
    if (FoundNoNode(view_->status())) {
      Say("on a cluster that is large enough, resume it with: " + hints_.Command("resume"));
      return;
    }
    if (view_->status().state() == v1::ExperimentStatus::FAILED) {
      Say("if you change the command or its files, run it again: a resume uses the old ones");
    }
    std::string sizes;
    for (const std::string& name : ResourceNames(options_.offer)) {
      absl::StrAppend(&sizes, " --", absl::AsciiStrToLower(name), "s ",
                      FormatNumber(options_.offer.at(name)));
    }
    Say("resume it with: " + hints_.Command("resume", sizes));
  }

  // The user will not wait for the end.
  int Leave() {
    connection_.Hurry();
    if (!view_) {
      Say("interrupted before the head answered; `covey list` shows what it runs");
    } else if (!in_charge()) {
      Say("no longer watching; watch again with: " + hints_.Command("watch"));
    } else {
      if (!connection_.is_private()) {
        Say("the head has not confirmed the stop; make sure with: " +
            hints_.Command("stop", " --force"));
      }
      SayHowToResume();
    }
    return kExitInterrupted;
  }

  absl::StatusOr<int> Fail(const absl::Status& error) const {
    if (!view_ || !in_charge() || !connection_.is_private()) return error;
    Say(absl::StrCat("covey: ", error.message()));
    SayHowToResume();
    return kExitFailed;
  }

  absl::StatusOr<int> Conclude() {
    const v1::ExperimentStatus& status = view_->status();
    if (opening_ != Opening::kStopping) PrintResult(status);
    if (HasWorkLeft(status)) {
      SayHowToResume();
    } else if (opening_ == Opening::kStarted && status.counts().failed() > 0) {
      Say("run the failed trials again, with the same files: " +
          hints_.Command("resume", " --retry-failed"));
    }
    if (opening_ == Opening::kStopping || status.state() == v1::ExperimentStatus::SUCCEEDED)
      return kExitDone;
    return interrupts_ > 0 ? kExitInterrupted : kExitFailed;
  }

  void PrintResult(const v1::ExperimentStatus& status) {
    const v1::TrialCounts& counts = status.counts();
    if (counts.succeeded() == 0 && !status.has_best()) return;
    if (status.has_best()) {
      Print(FormatBest(status));
    } else if (interrupts_ == 0 && Finished(counts) + counts.pending() <= kMostTrialsListed &&
               PrintResults(connection_, status, ResultsFormat::kTable).ok()) {
      return;
    } else {
      Print(Plural(counts.succeeded(), "trial") + " succeeded\n");
    }
    Say("see every trial with: " + hints_.Command("results"));
  }

  Connection& connection_;
  const Options& options_;
  const Opening opening_;

  Console console_;
  Lines notices_;

  // Set once the head has answered. The folder is the one name that means the same to every head.
  std::optional<ProgressView> view_;
  std::string folder_;
  CommandHints hints_;

  bool head_is_away_ = false;
  int interrupts_ = 0;
  Instant leave_by_ = kNever;
  bool leaving_ = false;
  std::optional<absl::Status> outcome_;

  // For the first fiber, and for the others.
  Event news_;
  Condition changed_;

  // For the watch, a stop and a forced stop.
  ThreadPool threads_{3};
  FiberGroup fibers_;
};

}  // namespace

Fd CatchInterrupts() { return CatchSignals({SIGINT, SIGTERM, SIGCONT}); }

CommandHints HintsFor(const v1::ExperimentStatus& status, const Options& options) {
  // A function's experiment lies where its program chose, so a later head may not know its name.
  const bool by_folder =
      status.runs_function() || (ApiName(options.name).starts_with('/') && !options.name.empty());
  return {.name = by_folder ? status.folder() : status.id(),
          .head_option = options.head.empty() ? "" : " --head " + ShellQuote(options.head)};
}

absl::StatusOr<int> Follow(Connection& connection, const Fd& interrupts, const Options& options,
                           Opening opening, const Begin& begin) {
  while (const int signal = TakeSignal(interrupts)) {
    if (signal != SIGCONT) return kExitInterrupted;
  }
  return Follower(connection, options, opening).Run(interrupts, begin);
}

}  // namespace covey::cli
