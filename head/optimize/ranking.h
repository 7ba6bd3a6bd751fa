#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "head/optimize/optimizer.h"

namespace covey::head {

// Keeps track of the best samples of a history. Only the order of losses counts, never their size.
class Ranking {
 public:
  // Takes in what `history` has gained since the last call.
  void Update(std::span<const Sample> history);

  // How many samples have losses that can be ranked.
  size_t size() const { return ranked_.size(); }

  // How many have no losses yet.
  size_t running() const { return running_.size(); }

  // The places of the best `count` samples, which is at most size(), with the best first. With
  // several objectives, that is front by front, and within a front those with few neighbours first.
  std::vector<size_t> Best(std::span<const Sample> history, size_t count) const;

 private:
  void AddToFront(std::span<const Sample> history, size_t place);

  // By their losses, and then by their places.
  std::vector<size_t> ranked_;

  // With several objectives: those that no other dominates, by their places. It can be most of the
  // history, and to find it anew would take quadratic time.
  std::vector<size_t> front_;

  std::vector<size_t> running_;
  size_t count_ = 0;
};

}  // namespace covey::head
