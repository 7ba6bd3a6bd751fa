#include "head/store/wal_scan.h"

#include <fcntl.h>

#include <array>
#include <bit>

#include <boost/endian/conversion.hpp>

namespace covey::head {
namespace {

// The log's header has eight numbers: the magic, a version, the page size, a count, two salts and
// two sums. A frame has six before its page: the page's number, nonzero for a commit, the salts,
// and the sums of all so far.
constexpr size_t kWalHeaderBytes = 32;
constexpr size_t kFrameHeaderBytes = 24;
constexpr uint32_t kWalMagic = 0x377f0682;
constexpr size_t kFramesInARead = 64;

using WalPair = std::array<uint32_t, 2>;

uint32_t WordAt(absl::string_view bytes, size_t offset, bool big_endian = true) {
  const auto* at = reinterpret_cast<const unsigned char*>(bytes.data() + offset);
  return big_endian ? boost::endian::load_big_u32(at) : boost::endian::load_little_u32(at);
}

WalPair PairAt(absl::string_view bytes, size_t offset) {
  return {WordAt(bytes, offset), WordAt(bytes, offset + 4)};
}

WalPair AddToSums(WalPair sums, absl::string_view bytes, bool big_endian) {
  for (size_t offset = 0; offset < bytes.size(); offset += 8) {
    sums[0] += WordAt(bytes, offset, big_endian) + sums[1];
    sums[1] += WordAt(bytes, offset + 4, big_endian) + sums[0];
  }
  return sums;
}

class FrameChecker {
 public:
  explicit FrameChecker(absl::string_view header)
      : big_endian_((WordAt(header, 0) & 1) != 0),
        salts_(PairAt(header, 16)),
        sums_(PairAt(header, 24)),
        has_header_((WordAt(header, 0) & ~1U) == kWalMagic &&
                    AddToSums({}, header.substr(0, 24), big_endian_) == sums_) {}

  bool has_header() const { return has_header_; }
  const WalScan& scan() const { return scan_; }

  void Add(absl::string_view frame) {
    const absl::string_view page = frame.substr(kFrameHeaderBytes);
    const WalPair before = std::exchange(sums_, PairAt(frame, 16));
    // Other salts are those of an earlier use of the file.
    if (PairAt(frame, 8) != salts_ ||
        AddToSums(AddToSums(before, frame.substr(0, 8), big_endian_), page, big_endian_) != sums_) {
      has_broken_off_ = true;
      return;
    }
    if (WordAt(frame, 0) == 1) format_ = FormatIn(page);
    if (WordAt(frame, 4) == 0) return;
    scan_.has_lost_commits = has_broken_off_;
    if (!has_broken_off_) scan_.format = format_;
  }

 private:
  const bool big_endian_;
  const WalPair salts_;
  WalPair sums_;
  const bool has_header_;
  bool has_broken_off_ = false;
  std::optional<int32_t> format_;
  WalScan scan_;
};

}  // namespace

int32_t FormatIn(absl::string_view first_page) {
  return static_cast<int32_t>(WordAt(first_page, kFormatOffset));
}

absl::StatusOr<WalScan> ScanWal(const fs::path& path) {
  const absl::StatusOr<Fd> file = OpenFile(path, O_RDONLY);
  if (absl::IsNotFound(file.status())) return WalScan();
  COVEY_RETURN_IF_ERROR(file.status());
  COVEY_ASSIGN_OR_RETURN(const std::string header, ReadUpTo(file->get(), kWalHeaderBytes));
  if (header.size() < kWalHeaderBytes) return WalScan();
  FrameChecker checker(header);
  const size_t page_bytes = WordAt(header, 8);
  if (!checker.has_header() || !std::has_single_bit(page_bytes) || page_bytes < 512 ||
      page_bytes > 65536) {
    return WalScan{.has_lost_commits = true};
  }
  const size_t frame_bytes = kFrameHeaderBytes + page_bytes;
  while (true) {
    COVEY_ASSIGN_OR_RETURN(const std::string frames,
                           ReadUpTo(file->get(), kFramesInARead * frame_bytes));
    if (frames.size() < frame_bytes) return checker.scan();
    for (size_t at = 0; at + frame_bytes <= frames.size(); at += frame_bytes) {
      checker.Add(absl::string_view(frames).substr(at, frame_bytes));
    }
  }
}

}  // namespace covey::head
