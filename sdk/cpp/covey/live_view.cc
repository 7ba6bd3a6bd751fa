#include "sdk/cpp/covey/live_view.h"

#include <unistd.h>

#include <mutex>

namespace covey::inline sdk {
namespace {

// The lock is held for each write.
struct Terminal {
  std::mutex mutex;
  ExperimentDisplay* redrawn = nullptr;
};

Terminal& TheTerminal() {
  static auto* const kTerminal = new Terminal;
  return *kTerminal;
}

ScreenSize ErrorStreamSize() { return TerminalSize(STDERR_FILENO).value_or(ScreenSize()); }

void WriteNow(FILE* stream, absl::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stream);
  std::fflush(stream);
}

// It needs the lock.
void EraseBlock() {
  if (ExperimentDisplay* display = TheTerminal().redrawn) {
    WriteNow(stderr, display->Erase(ErrorStreamSize()));
  }
}

}  // namespace

void PrintAboveView(FILE* stream, absl::string_view text) {
  const std::lock_guard lock(TheTerminal().mutex);
  EraseBlock();
  WriteNow(stream, text);
}

LiveView::LiveView(DisplayOptions options) {
  Terminal& terminal = TheTerminal();
  const std::lock_guard lock(terminal.mutex);
  if (options.medium == Medium::kTerminal && (terminal.redrawn || !CanRedraw(STDERR_FILENO))) {
    options.medium = Medium::kLog;
  }
  const bool redraws = options.medium == Medium::kTerminal;
  display_.emplace(std::move(options));
  if (redraws) terminal.redrawn = &*display_;
}

LiveView::~LiveView() {
  Terminal& terminal = TheTerminal();
  const std::lock_guard lock(terminal.mutex);
  if (terminal.redrawn != &*display_) return;
  EraseBlock();
  terminal.redrawn = nullptr;
}

void LiveView::Show(const v1::ExperimentStatus& status) {
  Terminal& terminal = TheTerminal();
  const std::lock_guard lock(terminal.mutex);
  const std::string text = display_->Show(status, ErrorStreamSize()).text;
  if (text.empty()) return;
  if (terminal.redrawn != &*display_) EraseBlock();
  WriteNow(stderr, text);
}

}  // namespace covey::inline sdk
