#include "cli/files/draft.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "common/text.h"
#include "head/spec/experiment_check.h"

namespace covey::cli {

void Draft::Messages::Add(int line, std::string text) {
  std::pair message(line, std::move(text));
  if (std::ranges::find(kept_, message) != kept_.end()) return;
  const auto later = std::ranges::upper_bound(kept_, line, {}, &decltype(message)::first);
  kept_.insert(later, std::move(message));
  if (kept_.size() > kMostShown) {
    kept_.pop_back();
    more_ = true;
  }
}

std::vector<std::string> Draft::Messages::InOrder(absl::string_view noun) const {
  std::vector<std::string> lines;
  lines.reserve(kept_.size() + 1);
  for (const auto& [line, text] : kept_) lines.push_back(text);
  if (more_) lines.push_back(absl::StrCat("more ", noun, " are not shown"));
  return lines;
}

std::string Draft::Line(Place place, absl::string_view message) const {
  std::string where = place.flag.empty() ? path_ : Shortened(place.flag, 80);
  if (place.line > 0) absl::StrAppend(&where, ":", place.line);
  std::string line = absl::StrCat(where, where.empty() ? "" : ": ", Shortened(message, 1000));
  std::ranges::replace_if(line, absl::ascii_iscntrl, '?');
  return line;
}

void Draft::Fault(Place place, absl::string_view message) {
  ++fault_count_;
  faults_.Add(place.line, Line(place, message));
}

void Draft::Notice(Place place, absl::string_view message) {
  notices_.Add(place.line, Line(place, message));
}

void Draft::Record(const std::string& field, Place place) {
  for (const char opener : {'.', '['}) {
    origins_.erase(origins_.lower_bound(field + opener),
                   origins_.lower_bound(field + static_cast<char>(opener + 1)));
  }
  origins_[field] = {.place = place};
}

void Draft::Read(const std::string& field, Place place, absl::FunctionRef<void()> read) {
  Record(field, place);
  const size_t faults_before = fault_count_;
  read();
  if (fault_count_ > faults_before) origins_[field].incomplete = true;
}

// The longest recorded prefix gives the place. A field that nothing set counts as incomplete, as
// a fault elsewhere may be the reason.
Draft::Origin Draft::OriginOf(std::string field) const {
  std::optional<Origin> origin;
  while (!field.empty()) {
    if (const auto found = origins_.find(field); found != origins_.end()) {
      if (!origin) origin = found->second;
      origin->incomplete |= found->second.incomplete;
    }
    const size_t cut = field.find_last_of(".[");
    field.resize(cut == std::string::npos ? 0 : cut);
  }
  return origin.value_or(Origin{.incomplete = true});
}

void Draft::CheckMeaning() {
  const bool faulty = fault_count_ > 0;
  // Without the space, every {name} in the command would be blamed too.
  if (faulty && experiment().parameters().empty() && experiment().points().empty()) return;
  for (const head::Problem& problem : head::CheckExperiment(experiment())) {
    const Origin origin = OriginOf(problem.field);
    if (problem.notice) {
      Notice(origin.place, problem.message);
    } else if (!faulty || !origin.incomplete) {
      const bool missing_key =
          !path_.empty() && origin.place.line == 0 && origin.place.flag.empty();
      Fault(missing_key ? Place{.line = 1} : origin.place, problem.message);
    }
  }
}

absl::Status Draft::Faults() const {
  if (fault_count_ == 0) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrJoin(faults_.InOrder("faults"), "\n"));
}

absl::StatusOr<LoadedExperiment> Draft::Finish() {
  CheckMeaning();
  COVEY_RETURN_IF_ERROR(Faults());
  loaded_.notices = notices_.InOrder("notices");
  return std::move(loaded_);
}

}  // namespace covey::cli
