#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "covey/v1/experiment.pb.h"

namespace covey::head {

// A trial, as a searcher sees it.
struct Observation {
  int64_t trial = 0;

  // Those that it ran with, which a client or a scheduler may have changed. They may lie outside
  // the space.
  v1::Point point;

  // As in Suggestion.
  std::string note;

  bool finished = false;

  // Once it has finished: one for each objective, and lower is better. All are NaN if it failed, or
  // has no value that can be ranked.
  std::vector<double> losses;

  // A scheduler or a time limit stopped it.
  bool cut_short = false;

  // Its latest checkpoint, if it has one.
  std::string checkpoint;
};

struct Suggestion {
  enum class Kind {
    kPoint,
    // Ask again once another trial has finished.
    kWait,
    kEnd,
  };

  Kind kind = Kind::kPoint;

  // With its values in the order of the parameters.
  v1::Point point;

  // Where the search stands once this has become a trial. Both are stored with the trial, so that
  // choosing and recording are one step.
  uint64_t position = 0;
  std::string note;

  // An Observation's, from which the trial is to start.
  std::string checkpoint;
};

// Chooses the points of one experiment: its explicit points first, then those of its search. It
// knows `trials` only as its budget. Used by one thread at a time.
class Searcher {
 public:
  virtual ~Searcher() = default;

  // Tells of a trial: first in order of id with none left out, and again when it has finished. One
  // that does not learn is told only of trials from before the space changed, which a grid skips.
  virtual void Observe(Observation observation) = 0;

  // What comes after `position`, which is 0 or that of the last suggestion that became a trial. A
  // suggestion may be dropped, and the same position asked for again. The same observations give
  // the same answer; for a searcher that does not learn, on any machine.
  virtual Suggestion Suggest(uint64_t position) = 0;
};

// Whether its searcher learns from results. Such a one may take long, and holds every observation.
// Any other is quick, and holds no more memory for a large grid than for a small one.
bool Learns(const v1::Experiment& experiment);

// Whether its searcher gives no point twice, and so ends where the space is finite.
bool RepeatsNoPoint(const v1::Experiment& experiment);

// `experiment` must have come from CompleteExperiment. For the search "client", it gives empty
// points without end.
std::unique_ptr<Searcher> MakeSearcher(const v1::Experiment& experiment);

}  // namespace covey::head
