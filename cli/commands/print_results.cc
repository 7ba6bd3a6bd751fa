#include "cli/commands/print_results.h"

#include <unistd.h>

#include <absl/strings/str_cat.h>

#include "cli/commands/console.h"
#include "common/text.h"

namespace covey::cli {

absl::Status PrintResults(Client& client, const v1::ExperimentStatus& status,
                          ResultsFormat format) {
  constexpr size_t kPipedWidth = 200;
  const std::optional<ScreenSize> terminal = TerminalSize(STDOUT_FILENO);
  const auto writer =
      ResultsWriter::Make(format, status, terminal ? terminal->columns : kPipedWidth, PrintText);
  COVEY_RETURN_IF_ERROR(
      client.ListTrials(status.folder(), [&](const v1::Trial& trial) { writer->Add(trial); }));
  if (const size_t left_out = writer->Finish(); left_out > 0) {
    Say(absl::StrCat(Plural(left_out, "more column"),
                     " did not fit; `covey results` has all with --format csv or json"));
  }
  return absl::OkStatus();
}

}  // namespace covey::cli
