// An experiment while it is being read, with its faults and the source of each of its fields.

#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/strings/string_view.h>

#include "cli/files/load.h"

namespace covey::cli {

// Where something was written: on a line of the file, from 1, or else in a flag.
struct Place {
  int line = 0;
  absl::string_view flag;
};

// Readers report a fault and carry on, so that the user sees all faults at once.
class Draft {
 public:
  // Of faults, and of notices.
  static constexpr size_t kMostShown = 20;

  // `path` is empty if there is no file.
  explicit Draft(std::string path) : path_(std::move(path)) {}

  LoadedExperiment& loaded() { return loaded_; }
  v1::Experiment& experiment() { return loaded_.experiment; }

  // A place that lasts as long as the draft.
  Place Flag(std::string flag) { return {.flag = flags_.emplace_back(std::move(flag))}; }

  void Fault(Place place, absl::string_view message);
  void Notice(Place place, absl::string_view message);
  size_t fault_count() const { return fault_count_; }

  // Notes that `field`, a path such as "parameters[1].range", and all in it come from `place`.
  void Record(const std::string& field, Place place);

  // Records `field` and calls `read` to fill it in. If that finds a fault, the field is incomplete,
  // and what CheckExperiment says of it is not shown.
  void Read(const std::string& field, Place place, absl::FunctionRef<void()> read);

  // An error with all the faults so far, if there are any.
  absl::Status Faults() const;

  // Applies CheckExperiment, and gives the experiment or all its faults. Call it once.
  absl::StatusOr<LoadedExperiment> Finish();

 private:
  struct Origin {
    Place place;
    bool incomplete = false;
  };

  // A bounded list of distinct messages.
  class Messages {
   public:
    void Add(int line, std::string text);
    std::vector<std::string> InOrder(absl::string_view noun) const;

   private:
    std::vector<std::pair<int, std::string>> kept_;
    bool more_ = false;
  };

  std::string Line(Place place, absl::string_view message) const;
  Origin OriginOf(std::string field) const;
  void CheckMeaning();

  std::string path_;
  LoadedExperiment loaded_;
  std::deque<std::string> flags_;
  std::map<std::string, Origin> origins_;
  Messages faults_;
  Messages notices_;
  size_t fault_count_ = 0;
};

}  // namespace covey::cli
