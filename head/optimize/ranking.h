#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "head/optimize/optimizer.h"

namespace covey::head {

// Keeps track of the best samples of a history. Only the order of losses counts, never their size.
class Ranking {
 public:
  // `most_best` is the most that Best will be asked for.
  explicit Ranking(size_t most_best) : most_best_(most_best) {}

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
  struct Contender {
    size_t place = 0;
    size_t beaten_by = 0;
  };

  void AddContender(std::span<const Sample> history, size_t place);

  size_t most_best_;

  // By their losses, and then by their places.
  std::vector<size_t> ranked_;

  // With several objectives: those that fewer than `most_best_` others dominate, by their places.
  // No other can be among the best, and all that dominate one of these are here too.
  std::vector<Contender> contenders_;

  std::vector<size_t> running_;
  size_t count_ = 0;
};

}  // namespace covey::head
