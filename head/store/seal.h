// A checksum for each stored record, since SQLite keeps none and most changed bytes still parse.
//
// It is a field of its own in front of the record's message. A release that does not know the field
// reads past it, and if it writes the record again, moves it to the end, where it counts for
// nothing. So sealed records and others can share one format.

#pragma once

#include <optional>
#include <string>

#include <absl/strings/string_view.h>

namespace covey::head {

// `context` is what else its row says, such as a key. The checksum covers that too.
std::string Seal(absl::string_view record, absl::string_view context = "");

// The record without its seal, or as it is if it never had one. Nothing if it is damaged.
std::optional<absl::string_view> Unseal(absl::string_view stored, absl::string_view context = "");

}  // namespace covey::head
