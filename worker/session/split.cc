#include "worker/session/split.h"

#include <string>

#include <google/protobuf/unknown_field_set.h>

#include "common/check.h"

namespace covey::worker {

// The fields of a ToProcess count in the order of their numbers, which is how they are encoded. So
// the encoding can be cut between any two of them.
void Split(const internal::ToProcess& message, size_t limit,
           absl::FunctionRef<void(const internal::ToProcess&)> send) {
  if (message.ByteSizeLong() <= limit) return send(message);

  // A tag and a length, or a tag and a number.
  constexpr size_t kFieldOverhead = 11;
  using google::protobuf::UnknownField;
  google::protobuf::UnknownFieldSet fields;
  COVEY_CHECK(fields.ParseFromString(message.SerializeAsString()));

  internal::ToProcess piece;
  size_t piece_bytes = 0;
  for (int i = 0; i < fields.field_count(); ++i) {
    const UnknownField& field = fields.field(i);
    const bool has_length = field.type() == UnknownField::TYPE_LENGTH_DELIMITED;
    const size_t bytes = kFieldOverhead + (has_length ? field.length_delimited().size() : 0);
    if (piece_bytes + bytes > limit) {
      send(piece);
      piece.Clear();
      piece_bytes = 0;
    }
    // On the wire, a field that is unknown is the same as one that is known.
    internal::ToProcess::GetReflection()->MutableUnknownFields(&piece)->AddField(field);
    piece_bytes += bytes;
  }
  send(piece);
}

}  // namespace covey::worker
