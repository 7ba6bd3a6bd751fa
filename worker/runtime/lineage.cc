#include "worker/runtime/lineage.h"

namespace covey::worker {
namespace {

constexpr size_t kMostBytes = 16 << 20;
constexpr size_t kBytesOfATask = 512;

}  // namespace

void Lineage::Remember(const PendingCall& task) {
  if (const auto earlier = tasks_.find(task.serial()); earlier != tasks_.end()) Forget(earlier);
  if (task.call.max_retries() == 0 || task.call.streaming()) return;
  tasks_.emplace(task.serial(), Task{task.call, task.kind, task.depth});
  if (task.call.has_code()) objects_.Pin(ObjectId::Of(task.call.code()));
  bytes_ += ages_.emplace_back(task.serial(), kBytesOfATask + BytesOf(task.call)).second;
  for (; bytes_ > kMostBytes; ages_.pop_front()) {
    bytes_ -= ages_.front().second;
    if (const auto oldest = tasks_.find(ages_.front().first); oldest != tasks_.end())
      Forget(oldest);
  }
}

const Lineage::Task* Lineage::Find(uint64_t serial) const {
  auto found = tasks_.upper_bound(serial);
  if (found == tasks_.begin()) return nullptr;
  --found;
  return serial - found->first < found->second.call.returns() ? &found->second : nullptr;
}

void Lineage::ForgetJob(JobId job) {
  for (auto task = tasks_.begin(); task != tasks_.end();) {
    task = JobId{task->second.kind->origin.job().id()} == job ? Forget(task) : std::next(task);
  }
}

Lineage::Tasks::iterator Lineage::Forget(Tasks::iterator task) {
  if (task->second.call.has_code()) objects_.Unpin(ObjectId::Of(task->second.call.code()));
  return tasks_.erase(task);
}

}  // namespace covey::worker
