// The token and the other secrets of the home folder (see home.h).

#pragma once

#include <string>

#include "common/file.h"
#include "common/join_string.h"
#include "common/status.h"

namespace covey {

// $COVEY_TOKEN, else the one in the home folder. NOT_FOUND, with advice, if there is neither. It
// may be a join string, and is one if the home folder's own head has that token.
absl::StatusOr<std::string> FindToken();

// As FindToken, but leaves a new token in the home folder if there is none.
absl::StatusOr<std::string> FindOrMakeToken();

// If the home folder's token is `former`, replaces it. Returns whether it did.
absl::StatusOr<bool> ReplaceStoredToken(const std::string& former, const JoinString& next);

// Where the head with that state folder keeps its join string.
fs::path JoinFile(const fs::path& state_dir);

// The join string in such a file, without its line's end.
absl::StatusOr<std::string> ReadJoinFile(const fs::path& path);

// Whether the file or folder has a token or keys in it, and so must go with no program's files.
bool HoldsSecrets(const fs::path& path, const fs::path& home);

// Gives the file that content, all at once and for good, and closes it to other users. It writes
// nothing if there is no change, and so works on a full disk.
absl::Status StoreSecret(const fs::path& path, absl::string_view text);

// 128 random bits, in hexadecimal.
std::string RandomKey();

}  // namespace covey
