#include "cli/commands/print_results.h"

#include <unistd.h>

#include <absl/strings/str_cat.h>

#include "cli/commands/console.h"
#include "common/text.h"

namespace covey::cli {

absl::Status PrintResults(const Connection& connection, const v1::ExperimentStatus& status,
                          ResultsFormat format) {
  constexpr size_t kPipedWidth = 200;
  const std::optional<ScreenSize> terminal = TerminalSize(STDOUT_FILENO);
  const auto writer =
      ResultsWriter::Make(format, status, terminal ? terminal->columns : kPipedWidth, PrintText);
  int64_t last_id = 0;
  const auto add_new = [&](const v1::Trial& trial) {
    if (trial.id() <= last_id) return;
    last_id = trial.id();
    writer->Add(trial);
  };
  absl::Status listed = connection.client().ListTrials(status.folder(), add_new);
  if (!listed.ok() && connection.is_anothers()) {
    // That private cluster has ended, and has left the rest on disk.
    COVEY_ASSIGN_OR_RETURN(const Connection reader, Connection::ToReader());
    listed = reader.client().ListTrials(status.folder(), add_new);
  }
  COVEY_RETURN_IF_ERROR(listed);
  if (const size_t left_out = writer->Finish(); left_out > 0) {
    Say(absl::StrCat(Plural(left_out, "more column"),
                     " did not fit; `covey results` has all with --format csv or json"));
  }
  return absl::OkStatus();
}

}  // namespace covey::cli
