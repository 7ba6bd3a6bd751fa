#pragma once

#include <cstdint>
#include <string>

#include <google/protobuf/message.h>

#include "common/clock.h"

namespace covey::sim {

// What happens in one run. It goes to standard error, and into a digest by which two runs can be
// compared.
class Trace {
 public:
  // Begins each line that is a note.
  static constexpr char kNoteMark = '*';

  // Messages are printed only if `is_full`. `digest` must outlive this.
  Trace(bool is_full, uint64_t& digest) : is_full_(is_full), digest_(digest) {}

  // Builds all that Protobuf would build when it first prints a message. Call it before any run.
  static void Prepare();

  // A piece of work or a fault.
  void Note(Instant now, const std::string& text);

  // As in SimCluster::on_message.
  void OnMessage(Instant now, int from, int to, const google::protobuf::Message& message);

 private:
  void Add(Instant now, const std::string& bytes);

  const bool is_full_;
  uint64_t& digest_;
  std::string buffer_;
};

// "head", or "node 3" for the one whose id is 3.
std::string NameOf(int node);

}  // namespace covey::sim
