#include "worker/runtime/printing.h"

#include "worker/output/output_reader.h"

namespace covey::worker {
namespace {

constexpr size_t kTailBytes = 4096;
constexpr size_t kLongestLine = 1 << 20;
constexpr size_t kMostBytesOnTheWay = 16 << 20;
constexpr size_t kMostLateBytes = 64 << 20;

// What an Output costs beside its lines.
constexpr size_t kOutputOverhead = 64;

// So that a progress bar, or a prompt, is seen.
constexpr Duration kLongestOpenLine = std::chrono::seconds(1);

}  // namespace

void Printing::AddProcess(ProcessId process, const internal::Job& job) {
  if (job.wants_output()) mail_.Introduce(job.home());
  printers_[process] = {JobId{job.id()}, NodeId{job.wants_output() ? job.home().node() : 0}};
}

void Printing::OnOutput(ProcessId process, bool is_error_stream, absl::string_view bytes) {
  Printer& printer = printers_.at(process);
  printer.tail.append(bytes.substr(bytes.size() - std::min(bytes.size(), kTailBytes)).data(),
                      std::min(bytes.size(), kTailBytes));
  if (printer.tail.size() > 2 * kTailBytes) printer.tail.erase(0, printer.tail.size() - kTailBytes);

  std::string& open = printer.open_lines[is_error_stream ? 1 : 0];
  if (const size_t last = bytes.rfind('\n'); last != absl::string_view::npos) {
    open.append(bytes.data(), last + 1);
    bytes.remove_prefix(last + 1);
    Emit(process, printer, is_error_stream, std::exchange(open, {}));
  }
  open.append(bytes.data(), bytes.size());
  if (open.size() > kLongestLine) EndLines(process);
  if (open.empty() || std::exchange(printer.has_timer, true)) return;
  timers_.After(kLongestOpenLine, [this, process, lines = printer.emitted] {
    const auto found = printers_.find(process);
    if (found == printers_.end()) return;
    found->second.has_timer = false;
    // In a process that keeps printing, the line that is open is another one, about to end.
    if (found->second.emitted == lines) return EndLines(process);
    OnOutput(process, false, "");
    OnOutput(process, true, "");
  });
}

void Printing::OnResult(ProcessId process, bool is_idle) {
  const auto& [output, errors] = printers_.at(process).open_lines;
  if (!is_idle) {
    gave_results_.insert(process);
  } else if (!output.empty() || !errors.empty() || WantsOutput(process)) {
    Drain(process);
  }
}

void Printing::Drain(ProcessId process) {
  world_.DrainOutput(process);
  EndLines(process);
}

void Printing::EndLines(ProcessId process) {
  Printer& printer = printers_.at(process);
  for (const bool is_error_stream : {false, true}) {
    std::string& open = printer.open_lines[is_error_stream ? 1 : 0];
    if (!open.empty()) Emit(process, printer, is_error_stream, std::exchange(open, {}) + "\n");
  }
}

void Printing::Emit(ProcessId process, Printer& printer, bool is_error_stream, std::string lines) {
  ++printer.emitted;
  const bool is_heard =
      printer.home == mail_.self() ? drivers_.contains(printer.job) : printer.home != NodeId{};
  if (!is_heard && !printer.kept) return;
  internal::Output output;
  output.set_job(Raw(printer.job));
  output.set_label(label_(process));
  output.set_pid(printer.pid);
  output.set_is_error_stream(is_error_stream);
  output.set_lines(std::move(lines));
  if (!is_heard) return world_.Log(std::move(output));
  if (printer.home == mail_.self()) return Deliver(std::move(output));
  output.Swap(mail_.ToPeer(printer.home, output.lines().size()).mutable_output());
}

void Printing::Deliver(internal::Output output) {
  const auto driver = drivers_.find(JobId{output.job()});
  if (driver == drivers_.end()) return;
  auto& [process, late_bytes] = driver->second;
  const size_t before = late_bytes;
  late_bytes = world_.IsBackedUp(process) ? before + output.lines().size() + kOutputOverhead : 0;
  if (late_bytes > kMostLateBytes) {
    if (before > kMostLateBytes) return;
    output.clear_label();
    output.clear_pid();
    output.set_is_error_stream(true);
    output.set_lines("some output was dropped here, since this program had fallen far behind it\n");
  }
  output.Swap(mail_.ToProcess(process, output.lines().size()).add_outputs());
}

void Printing::OnPeerOutput(NodeId from, internal::Output output) {
  const JobId job{output.job()};
  if (output.has_hold_back()) {
    waiting_for_.erase({job, from});
    if (output.hold_back()) waiting_for_.emplace(job, from);
    return;
  }
  Deliver(std::move(output));
  const auto driver = drivers_.find(job);
  if (driver != drivers_.end() && driver->second.late_bytes > 0 &&
      told_to_wait_.emplace(job, from).second) {
    Tell(job, from, /*hold_back=*/true);
  }
}

void Printing::OnPeerGone(NodeId node) {
  const auto is_its = [&](const auto& entry) { return entry.second == node; };
  std::erase_if(told_to_wait_, is_its);
  std::erase_if(waiting_for_, is_its);
}

void Printing::Flush() {
  for (const ProcessId process : std::exchange(gave_results_, {})) {
    if (printers_.contains(process) && WantsOutput(process)) world_.DrainOutput(process);
  }
  std::erase_if(told_to_wait_, [&](const auto& entry) {
    const auto driver = drivers_.find(entry.first);
    if (driver != drivers_.end() && world_.IsBackedUp(driver->second.process)) return false;
    Tell(entry.first, entry.second, /*hold_back=*/false);
    return true;
  });
}

void Printing::Tell(JobId job, NodeId node, bool hold_back) {
  internal::Output& order = *mail_.ToPeer(node).mutable_output();
  order.set_job(Raw(job));
  order.set_hold_back(hold_back);
}

bool Printing::WantsOutput(ProcessId process) const {
  const Printer& printer = printers_.at(process);
  if (waiting_for_.contains({printer.job, printer.home})) return false;
  if (const ReliableStream* stream = mail_.FindStream(printer.home)) {
    return stream->bytes() < kMostBytesOnTheWay;
  }
  const auto driver = drivers_.find(printer.job);
  return driver == drivers_.end() || !world_.IsBackedUp(driver->second.process);
}

std::string Printing::RemoveProcess(ProcessId process) {
  EndLines(process);
  const Printer printer = std::move(printers_.extract(process).mapped());
  if (printer.tail.empty()) return "";
  OutputReader reader(internal::Launch(), {.metrics = false, .checkpoints = false});
  std::string unused_log;
  Reports none;
  reader.Read(printer.tail, unused_log, none);
  return reader.LastLines();
}

void Printing::OnJobEnded(JobId job) {
  for (auto& [process, printer] : printers_) {
    if (printer.job == job) printer.home = {};
  }
}

}  // namespace covey::worker
