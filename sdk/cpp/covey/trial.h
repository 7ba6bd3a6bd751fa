// What a trial's function works with. Include <covey/tune.h> rather than this.

#pragma once

#include <concepts>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <map>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>

#include <absl/status/statusor.h>

#include "covey/invoke.h"
#include "covey/v1/space.pb.h"

namespace covey::inline sdk {
namespace detail {

absl::StatusOr<std::string> TextIn(const v1::Point& point, const std::string& name);
absl::StatusOr<bool> BooleanIn(const v1::Point& point, const std::string& name);
absl::StatusOr<double> RealIn(const v1::Point& point, const std::string& name);
absl::StatusOr<int64_t> IntegerIn(const v1::Point& point, const std::string& name, int64_t lowest,
                                  uint64_t highest);

template <typename T>
absl::StatusOr<T> ParameterIn(const v1::Point& point, const std::string& name) {
  if constexpr (std::same_as<T, bool>) {
    return BooleanIn(point, name);
  } else if constexpr (std::integral<T>) {
    return IntegerIn(point, name, std::numeric_limits<T>::min(), std::numeric_limits<T>::max());
  } else if constexpr (std::floating_point<T>) {
    return RealIn(point, name);
  } else {
    static_assert(std::same_as<T, std::string>,
                  "covey: a parameter is a number, a bool or a std::string");
    return TextIn(point, name);
  }
}

// The file of a checkpoint that has a State.
inline constexpr char kStateFile[] = "state";

template <typename State>
absl::StatusOr<State> DecodeState(const absl::StatusOr<std::string>& bytes) {
  if (!bytes.ok()) return bytes.status();
  Reader reader(*bytes);
  auto state = reader.Read<State>();
  if (absl::Status status = reader.Finish(); !status.ok()) return status;
  return absl::StatusOr<State>(absl::in_place, std::move(state));
}

}  // namespace detail

namespace tune {

using Metrics = std::map<std::string, double>;

// One attempt of a trial. Any thread may use it, until the trial's function returns.
class Trial {
 public:
  // A parameter, as a number, a bool or a std::string. NOT_FOUND if it does not apply at this
  // point, and INVALID_ARGUMENT if it does not fit T.
  template <typename T>
  absl::StatusOr<T> Get(const std::string& name) const {
    return detail::ParameterIn<T>(parameters(), name);
  }
  const v1::Point& parameters() const;

  // Both count from 1.
  int64_t id() const;
  int attempt() const;

  // How many reports it has made, with those before its checkpoint.
  int64_t step() const;

  // It starts empty, and the files that are left in it are kept.
  std::filesystem::path folder() const;

  // Ends a step, and says whether to go on. If not, the function should return. That is also so if
  // the report cannot be made, and the trial then fails with the reason.
  bool Report(const Metrics& metrics);

  // The same, with a checkpoint: any value that a task could return, but for a Ref or an Actor.
  template <typename State>
  bool Report(const Metrics& metrics, const State& state) {
    Writer writer;
    writer.WriteMember(state);
    return ReportWithState(metrics, writer);
  }

  // The same, with the files of a folder, which may be deleted afterwards.
  bool ReportWithFolder(const Metrics& metrics, const std::filesystem::path& checkpoint);

  // For a state that is too large to save at every step: whether the scheduler may pause or clone
  // the trial at this report.
  bool WantsCheckpoint(const Metrics& metrics) const;

  // The state of the checkpoint from which this attempt goes on, or `fresh` if there is none.
  template <typename State>
  absl::StatusOr<State> Restore(State fresh = {}) const {
    if (checkpoint().empty()) return absl::StatusOr<State>(absl::in_place, std::move(fresh));
    return detail::DecodeState<State>(ReadState());
  }

  // The folder of that checkpoint. Empty if there is none.
  std::filesystem::path checkpoint() const;

  // For Covey's own templates: the trial that this process is running, and the end of it.
  Trial();
  ~Trial();
  absl::Status Conclude(const absl::Status& status = {});
  absl::Status Conclude(const absl::StatusOr<Metrics>& last);

 private:
  class Attempt;

  bool ReportWithState(const Metrics& metrics, const Writer& state);
  absl::StatusOr<std::string> ReadState() const;

  const std::unique_ptr<Attempt> attempt_;
};

}  // namespace tune

namespace detail {

// That of the function's other parameters.
template <typename Returned, typename... Parameters>
Signature<absl::Status, void, Parameters...> DeduceTrial(Returned (*)(tune::Trial&, Parameters...));

template <auto kFunction>
concept TrialFunction = requires { DeduceTrial(kFunction); };

template <auto kFunction>
using TrialSignatureOf = decltype(DeduceTrial(kFunction));

template <auto kFunction>
absl::Status InvokeTrial(Invocation& call) {
  return TrialSignatureOf<kFunction>::Invoke(call, []<typename... Values>(Values&&... values) {
    tune::Trial trial;
    if constexpr (std::is_void_v<
                      std::invoke_result_t<decltype(kFunction), tune::Trial&, Values...>>) {
      kFunction(trial, std::forward<Values>(values)...);
      return trial.Conclude();
    } else {
      return trial.Conclude(kFunction(trial, std::forward<Values>(values)...));
    }
  });
}

template <auto kFunction>
inline const Entry kTrialEntry(typeid(Identity<tune::Trial, kFunction>), Spell<kFunction>(),
                               nullptr, InvokeTrial<kFunction>);

}  // namespace detail
}  // namespace covey::inline sdk
