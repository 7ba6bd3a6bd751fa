#include "head/web/query.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include "common/text.h"
#include "common/url.h"

namespace covey::head {
namespace {

absl::StatusOr<int64_t> ParseWithin(const std::string& name, absl::string_view text, int64_t least,
                                    int64_t most) {
  int64_t number = 0;
  if (absl::SimpleAtoi(text, &number) && number >= least && number <= most) return number;
  const bool has_most = most < std::numeric_limits<int64_t>::max();
  return absl::InvalidArgumentError(absl::StrCat(name, ": expected a whole number from ", least,
                                                 has_most ? absl::StrCat(" to ", most) : "",
                                                 ", not ", JsonQuote(text)));
}

}  // namespace

Query::Query(absl::string_view text) {
  for (const absl::string_view part : absl::StrSplit(text, '&')) {
    const std::pair<std::string, std::string> pair = absl::StrSplit(part, absl::MaxSplits('=', 1));
    // A path would end at a NUL.
    values_[pair.first] =
        absl::StrReplaceAll(ToUtf8(WithoutEscapes(absl::StrReplaceAll(pair.second, {{"+", " "}}))),
                            {{absl::string_view("\0", 1), "?"}});
  }
}

std::string Query::Text(const std::string& name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? "" : found->second;
}

absl::StatusOr<std::string> Query::RequiredText(const std::string& name) const {
  std::string text = Text(name);
  if (text.empty()) return absl::InvalidArgumentError("the query lacks " + JsonQuote(name));
  return text;
}

absl::StatusOr<std::optional<int64_t>> Query::Number(const std::string& name, int64_t least,
                                                     int64_t most) const {
  if (!values_.contains(name)) return std::optional<int64_t>();
  COVEY_ASSIGN_OR_RETURN(const int64_t number, ParseWithin(name, Text(name), least, most));
  return std::optional(number);
}

absl::StatusOr<std::vector<int64_t>> Query::Ids(const std::string& name, size_t most) const {
  COVEY_ASSIGN_OR_RETURN(const std::string list, RequiredText(name));
  std::vector<int64_t> ids;
  for (const absl::string_view id : absl::StrSplit(list, ',')) {
    if (ids.size() == most) {
      return absl::InvalidArgumentError(absl::StrCat(name, ": expected at most ", most));
    }
    COVEY_ASSIGN_OR_RETURN(ids.emplace_back(),
                           ParseWithin(name, id, 1, std::numeric_limits<int64_t>::max()));
  }
  return ids;
}

}  // namespace covey::head
