#include "head/store/seal.h"

#include <zlib.h>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

namespace covey::head {
namespace {

// Field 2047, a fixed32. No stored message may use that number.
constexpr absl::string_view kSealTag = "\xfd\x7f";
constexpr size_t kChecksumBytes = 4;

std::string ChecksumOf(absl::string_view record, absl::string_view context) {
  uLong crc = 0;
  for (const absl::string_view part : {context, record}) {
    // An empty one may be null, from which zlib would start again.
    if (!part.empty()) crc = crc32_z(crc, reinterpret_cast<const Bytef*>(part.data()), part.size());
  }
  std::string bytes;
  for (size_t i = 0; i < kChecksumBytes; ++i) bytes += static_cast<char>(crc >> (8 * i));
  return bytes;
}

}  // namespace

std::string Seal(absl::string_view record, absl::string_view context) {
  return absl::StrCat(kSealTag, ChecksumOf(record, context), record);
}

std::optional<absl::string_view> Unseal(absl::string_view stored, absl::string_view context) {
  const size_t length = kSealTag.size() + kChecksumBytes;
  const absl::string_view record = absl::ClippedSubstr(stored, length);
  const bool has_tag = absl::StartsWith(stored, kSealTag);
  const bool matches = stored.size() >= length && stored.substr(kSealTag.size(), kChecksumBytes) ==
                                                      ChecksumOf(record, context);
  // A checksum that matches shows that there was a seal, even if its tag is what is damaged.
  if (has_tag != matches) return std::nullopt;
  return has_tag ? record : stored;
}

}  // namespace covey::head
