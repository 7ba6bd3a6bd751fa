#include "common/secrets.h"

#include <sys/random.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

#include "common/check.h"
#include "common/home.h"
#include "common/process.h"

namespace covey {
namespace {

constexpr size_t kLongestToken = 4096;
constexpr size_t kLargestJoinFile = 8192;

// Empty if `text` is a whole join string, or is not meant as one. Taken for a token, a damaged one
// would be refused as the wrong token, and a head would even adopt it.
absl::string_view FlawAsJoinString(absl::string_view text) {
  const size_t start = text.find("covey1-");
  if (start == absl::string_view::npos) return "";
  if (start > 0) return "has something before its \"covey1-\", such as a quote";
  const std::string pin = JoinString::Parse(text).pin;
  const auto is_digit = [](char c) { return absl::ascii_isxdigit(c) && !absl::ascii_isupper(c); };
  return !pin.empty() && std::ranges::all_of(pin, is_digit) ? "" : "is cut short or damaged";
}

// A token travels in a header, where only printable ASCII is allowed.
absl::StatusOr<std::string> CleanToken(absl::string_view text, absl::string_view source) {
  const absl::string_view token = absl::StripAsciiWhitespace(text);
  if (token.empty() || token.size() > kLongestToken ||
      !std::ranges::all_of(token, absl::ascii_isprint)) {
    return absl::InvalidArgumentError(
        absl::StrCat("the token in ", source, " must be one line of printable ASCII"));
  }
  if (const absl::string_view flaw = FlawAsJoinString(token); !flaw.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("the join string in ", source, " ", flaw,
                     "; copy it again from the file that the head names when it starts"));
  }
  return std::string(token);
}

absl::StatusOr<std::string> ReadToken(const fs::path& path) {
  COVEY_ASSIGN_OR_RETURN(const std::string stored, ReadFile(path, kLongestToken));
  return CleanToken(stored, path.native());
}

}  // namespace

absl::StatusOr<std::string> FindToken() {
  const fs::path path = HomeFolder() / "token";
  const absl::string_view given = EnvironmentVariable("COVEY_TOKEN");
  absl::StatusOr<std::string> token =
      given.empty() ? ReadToken(path) : CleanToken(given, "COVEY_TOKEN");
  if (absl::IsNotFound(token.status())) {
    return absl::NotFoundError(absl::StrCat(
        "there is no token: set COVEY_TOKEN to the head's join string, or put that in ",
        path.native()));
  }
  if (!token.ok()) return token;
  absl::StatusOr<std::string> own = ReadToken(JoinFile(HomeFolder()));
  return own.ok() && JoinString::Parse(*own).token == *token ? std::move(own) : std::move(token);
}

absl::StatusOr<std::string> FindOrMakeToken() {
  if (absl::StatusOr<std::string> token = FindToken(); !absl::IsNotFound(token.status())) {
    return token;
  }
  // The file appears whole, and of two heads that start together the first one's token stands.
  const fs::path home = HomeFolder();
  const fs::path draft = home / absl::StrCat("token.", RandomKey());
  const absl::Cleanup remove_draft = [&] { unlink(draft.c_str()); };
  COVEY_RETURN_IF_ERROR(MakeFolders(home));
  COVEY_RETURN_IF_ERROR(WriteFile(draft, RandomKey() + "\n", 0600));
  COVEY_RETURN_IF_ERROR(SyncPath(draft));
  if (link(draft.c_str(), (home / "token").c_str()) != 0 && errno != EEXIST) {
    return ErrnoError("cannot store the token");
  }
  return FindToken();
}

absl::StatusOr<bool> ReplaceStoredToken(const std::string& former, const JoinString& next) {
  const fs::path path = HomeFolder() / "token";
  const absl::StatusOr<std::string> stored = ReadToken(path);
  if (!stored.ok() || JoinString::Parse(*stored).token != former) return false;
  COVEY_RETURN_IF_ERROR(StoreSecret(path, next.ToString() + "\n"));
  return true;
}

fs::path JoinFile(const fs::path& state_dir) { return state_dir / ".keys" / "join"; }

absl::StatusOr<std::string> ReadJoinFile(const fs::path& path) {
  COVEY_ASSIGN_OR_RETURN(const std::string stored, ReadFile(path, kLargestJoinFile));
  return std::string(absl::StripAsciiWhitespace(stored));
}

bool HoldsSecrets(const fs::path& path, const fs::path& home) {
  const fs::path name = path.filename();
  std::error_code ignored;
  // A head's state may be anywhere.
  if (name == ".keys") return fs::exists(JoinFile(path.parent_path()), ignored);
  return (name == "token" || name == "heads" || name == "workers") &&
         fs::equivalent(path.parent_path(), home, ignored);
}

absl::Status StoreSecret(const fs::path& path, absl::string_view text) {
  if (const auto stored = ReadFile(path, text.size()); stored.ok() && *stored == text) {
    return absl::OkStatus();
  }
  const fs::path draft = path.parent_path() / absl::StrCat(".draft-", RandomKey());
  const absl::Cleanup remove_draft = [&] { unlink(draft.c_str()); };
  COVEY_RETURN_IF_ERROR(WriteFile(draft, text, 0600));
  COVEY_RETURN_IF_ERROR(SyncPath(draft));
  if (rename(draft.c_str(), path.c_str()) != 0) return ErrnoError("cannot write " + path.native());
  return SyncPath(path.parent_path());
}

std::string RandomKey() {
  std::array<char, 16> bytes{};
  COVEY_CHECK(getentropy(bytes.data(), bytes.size()) == 0);
  return absl::BytesToHexString({bytes.data(), bytes.size()});
}

}  // namespace covey
