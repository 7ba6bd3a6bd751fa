#pragma once

#include <deque>
#include <map>
#include <memory>

#include "common/id_tables.h"
#include "worker/runtime/call_table.h"

namespace covey::worker {

// The latest tasks that made large values, so that a value which is lost with a node can be made
// again. It holds their code and not their arguments, or a loop such as x = f(x) would free
// nothing: an argument that has gone is made again in its turn, if its task is still here.
class Lineage {
 public:
  struct Task {
    internal::Call call;
    std::shared_ptr<const TaskKind> kind;
    uint32_t depth = 0;
  };

  explicit Lineage(Objects& objects) : objects_(objects) {}

  // Takes the place of an earlier run of the same task.
  void Remember(const PendingCall& task);

  // The task of which the object is a result, or null.
  const Task* Find(uint64_t serial) const;

  void ForgetJob(JobId job);

 private:
  using Tasks = std::map<uint64_t, Task>;

  struct Code {
    size_t tasks = 0;
    uint64_t bytes = 0;
  };

  Tasks::iterator Forget(Tasks::iterator task);
  void HoldCode(ObjectId id);
  void ReleaseCode(ObjectId id);

  Objects& objects_;
  Tasks tasks_;

  // With the size of each, oldest first.
  std::deque<std::pair<uint64_t, size_t>> ages_;
  size_t bytes_ = 0;

  IdMap<Code> codes_;
  uint64_t code_bytes_ = 0;
};

}  // namespace covey::worker
