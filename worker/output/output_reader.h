#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <absl/strings/string_view.h>

#include "common/terminal_escape.h"
#include "covey/internal/lease.pb.h"
#include "worker/output/capped_log.h"
#include "worker/output/metric_scanner.h"
#include "worker/output/recent_lines.h"

namespace covey::worker {

// Turns what one program prints into its log, its metrics and its last lines. It does no I/O, holds
// a bounded amount however much is printed, and gives the same results however the bytes are split.
//
// Metrics are read from all of the output, less its terminal escapes. A record ends at "\n" or
// "\r", and gives one report if it has metrics. One of over 64 KiB is read in pieces, with a
// report for each; only a JSON object is held whole, up to 1 MiB.
class OutputReader {
 public:
  struct Wanted {
    bool metrics = true;

    // A record that names one (see FindCheckpoint) gives a report with an `upload` other than 0,
    // and the path as its `checkpoint`.
    bool checkpoints = true;
  };

  // Uses the launch's log limit and its rules for metrics.
  OutputReader(const internal::Launch& launch, Wanted wanted);

  // Appends to `log` and `reports`. The log is passed on at once, without waiting for the end of a
  // line, until it nears its limit.
  void Read(absl::string_view bytes, std::string& log, Reports& reports);

  // Adds a line of Covey's own to the log.
  void Note(absl::string_view text, std::string& log);

  // Reads an unfinished last line.
  void EndRecord(Reports& reports);

  // A sentence for each limit for which metrics have been dropped.
  std::vector<std::string> Losses() const;

  // If the log was cut, appends a marker that says how much is missing, and the end of the output.
  void FinishLog(std::string& log) { log_.Finish(log); }

  // The last 10 lines or so as a terminal would have shown them: clean UTF-8, with no escapes and
  // only the last redraw of each line. 2 KiB at most.
  std::string LastLines() const;

 private:
  void ReadText(absl::string_view text, Reports& reports);
  void ReadControl(char c, Reports& reports);
  void ReadPiece(Reports& reports);
  void ScanRecord(Reports& reports);

  Wanted wanted_;
  CappedLog log_;
  bool in_mid_line_ = false;
  bool had_long_json_ = false;
  MetricScanner scanner_;
  RecentLines recent_;
  Escape escape_ = Escape::kNone;
  std::string record_;  // What has been printed of the current record and not yet scanned.
};

}  // namespace covey::worker
