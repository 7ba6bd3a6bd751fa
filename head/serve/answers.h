#pragma once

#include <map>
#include <string>

#include "head/serve/gateway.h"

namespace covey::head {

// The `done` objects of requests. Each is stored until it has been made and nothing holds it, so a
// request that comes twice is known, and whoever waits is answered by the next head if not by this.
class Answers {
 public:
  using Awaits = internal::AnswerRecord::Awaits;

  // Both must outlive this.
  Answers(ServeContext& context, Gateway& gateway) : context_(context), gateway_(gateway) {}

  bool Has(ObjectId id) const { return answers_.contains(id); }
  bool AnyWaits() const;

  void Add(ObjectId id, Awaits awaits, const std::string& application = "");
  void Restore(internal::AnswerRecord record);

  // For all that await this. Either way, they are made once every worker has caught up.
  void Pass(Awaits awaits, const std::string& application = "");
  void Fail(Awaits awaits, const std::string& application, const std::string& message);

  // Call before each Gateway::Publish.
  void Advance();

  void OnUnheld(ObjectId id);

 private:
  struct Answer {
    internal::AnswerRecord record;

    // See Gateway::Mark. 0 for none yet.
    uint64_t mark = 0;
  };

  void Store(const Answer& answer);

  ServeContext& context_;
  Gateway& gateway_;
  std::map<ObjectId, Answer> answers_;
};

}  // namespace covey::head
