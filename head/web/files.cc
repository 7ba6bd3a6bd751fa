#include "head/web/files.h"

// The assembler reads the files, so the build needs no tool to turn them into C++.
// NOLINTBEGIN(bugprone-macro-parentheses): `symbol` is a name that it declares.
#define COVEY_EMBED(symbol, file)                                 \
  asm(".pushsection .rodata\n" #symbol                            \
      ":\n"                                                       \
      ".incbin \"" COVEY_DASHBOARD_FOLDER "/" file "\"\n" #symbol \
      "_end:\n"                                                   \
      ".popsection");                                             \
  extern "C" __attribute__((visibility("hidden"))) const char symbol[], symbol##_end[]
// NOLINTEND(bugprone-macro-parentheses)

COVEY_EMBED(covey_page_html, "index.html");
COVEY_EMBED(covey_page_script, "app.js");
COVEY_EMBED(covey_page_style, "app.css");

namespace covey::head {
namespace {

absl::string_view Between(const char* start, const char* end) {
  return {start, static_cast<size_t>(end - start)};
}

}  // namespace

absl::string_view PageHtml() { return Between(covey_page_html, covey_page_html_end); }

absl::string_view PageScript() { return Between(covey_page_script, covey_page_script_end); }

absl::string_view PageStyle() { return Between(covey_page_style, covey_page_style_end); }

}  // namespace covey::head
