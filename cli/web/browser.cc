#include "cli/web/browser.h"

#include <fcntl.h>
#include <unistd.h>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include "common/home.h"
#include "common/process.h"
#include "common/secrets.h"
#include "common/url.h"

namespace covey::cli {

std::string DashboardLink(const Address& server, const std::string& ticket,
                          const std::string& experiment) {
  return absl::StrCat("http://", server.ToString(), "/#ticket=", WithEscapes(ticket),
                      experiment.empty() ? "" : "&experiment=", WithEscapes(experiment));
}

bool HasDesktop() {
  return !EnvironmentVariable("DISPLAY").empty() || !EnvironmentVariable("WAYLAND_DISPLAY").empty();
}

absl::Status OpenInBrowser(const std::string& link) {
  const fs::path file = HomeFolder() / "open-dashboard.html";
  COVEY_RETURN_IF_ERROR(MakeFolders(file.parent_path()));
  COVEY_RETURN_IF_ERROR(StoreSecret(
      file,
      absl::StrCat(R"(<!doctype html><meta http-equiv="refresh" content="0;url=)",
                   absl::StrReplaceAll(link, {{"&", "&amp;"}}), "\"><title>Covey</title>\n")));
  COVEY_ASSIGN_OR_RETURN(const Fd nothing, OpenFile("/dev/null", O_RDWR));
  const SpawnOptions detached = {.descriptors = {{STDIN_FILENO, nothing.get()},
                                                 {STDOUT_FILENO, nothing.get()},
                                                 {STDERR_FILENO, nothing.get()}},
                                 .own_session = true};
  return WithContext(Spawn("xdg-open", {"xdg-open", file}, detached).status(), "xdg-open");
}

}  // namespace covey::cli
