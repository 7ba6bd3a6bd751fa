// Counts the words of a text: tasks count pieces of it, and a tree of tasks adds up their counts.

#include <deque>
#include <iostream>
#include <map>
#include <sstream>
#include <string>

#include <covey/covey.h>

using Counts = std::map<std::string, int>;

Counts CountWords(const std::string& text) {
  Counts counts;
  std::istringstream words(text);
  for (std::string word; words >> word;) ++counts[word];
  return counts;
}

Counts Merge(Counts counts, const Counts& more) {
  for (const auto& [word, count] : more) counts[word] += count;
  return counts;
}

// A game in which multiples of 3 and of 5 have names, played from `first` on.
std::string Play(int first, int turns) {
  std::string text;
  for (int n = first; n < first + turns; ++n) {
    text += n % 15 == 0 ? "fizzbuzz " : n % 3 == 0 ? "fizz " : n % 5 == 0 ? "buzz " : "number ";
  }
  return text;
}

int main(int argc, char** argv) {
  if (const absl::Status status = covey::Init(argc, argv); !status.ok()) {
    std::cerr << status << "\n";
    return 1;
  }
  constexpr int kPieces = 20;
  constexpr int kTurns = 30'000;

  // A Ref stands for its value, so the whole graph is submitted without waiting, and no text comes
  // to this process.
  std::deque<covey::Ref<Counts>> parts;
  for (int piece = 0; piece < kPieces; ++piece) {
    parts.push_back(covey::Run<CountWords>(covey::Run<Play>(piece * kTurns, kTurns)));
  }
  while (parts.size() > 1) {
    parts.push_back(covey::Run<Merge>(parts[0], parts[1]));
    parts.erase(parts.begin(), parts.begin() + 2);
  }

  const absl::StatusOr<Counts> counts = covey::Get(parts.front());
  if (!counts.ok()) {
    std::cerr << counts.status() << "\n";
    return 1;
  }
  for (const auto& [word, count] : *counts) std::cout << word << " " << count << "\n";
  return *counts == CountWords(Play(0, kPieces * kTurns)) ? 0 : 1;
}
