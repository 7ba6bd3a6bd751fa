#pragma once

#include <cstdint>
#include <string>

#include <absl/strings/string_view.h>

#include "covey/internal/lease.pb.h"
#include "covey/internal/link.pb.h"
#include "worker/output/capped_log.h"
#include "worker/output/metric_scanner.h"
#include "worker/output/recent_lines.h"

namespace covey::worker {

// Turns what one program prints into its log, its metrics and its last lines. It does no I/O, holds
// a bounded amount however much is printed, and gives the same results however the bytes are split.
//
// Metrics are read from all of the output, less its terminal escapes. A record ends at "\n" or
// "\r", and gives one MetricReport if it has metrics. One of over 64 KiB is read in pieces, with a
// report for each; only a JSON object is held whole, up to 1 MiB.
class OutputReader {
 public:
  // Uses the launch's log limit, metric patterns and wanted metrics.
  explicit OutputReader(const internal::Launch& launch);

  // Appends to the `log` and `metrics` of `report`, and touches no other field. The log is passed
  // on at once, without waiting for the end of a line, until it nears its limit.
  void Read(absl::string_view bytes, internal::LeaseReport& report);

  // At the end of the output: reads an unfinished last line and, if the log was cut, appends a
  // marker that says how much is missing, and the end of the output.
  void Finish(internal::LeaseReport& report);

  // The last 10 lines or so as a terminal would have shown them: clean UTF-8, with no escapes and
  // only the last redraw of each line. 2 KiB at most.
  std::string LastLines() const;

 private:
  // How far into a terminal escape (ECMA-48) the output is.
  enum class Escape { kNone, kStarted, kIntermediate, kSequence, kString };

  void ReadText(absl::string_view text, internal::LeaseReport& report);
  void ReadControl(char c, internal::LeaseReport& report);
  void ReadPiece(internal::LeaseReport& report);
  void EndRecord(internal::LeaseReport& report);
  static Escape Advance(Escape escape, char c);

  CappedLog log_;
  MetricScanner scanner_;
  RecentLines recent_;
  Escape escape_ = Escape::kNone;
  std::string record_;  // What has been printed of the current record and not yet scanned.
};

}  // namespace covey::worker
