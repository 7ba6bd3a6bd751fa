#include "worker/runtime/lineage.h"

namespace covey::worker {
namespace {

constexpr size_t kMostBytes = 16 << 20;
constexpr size_t kBytesOfATask = 512;

// A program may make a new function, with data in it, for each task.
constexpr uint64_t kMostCodeBytes = 256 << 20;

}  // namespace

void Lineage::Remember(const PendingCall& task) {
  if (const auto earlier = tasks_.find(task.serial()); earlier != tasks_.end()) Forget(earlier);
  if (task.call->max_retries() == 0 || task.call->streaming()) return;
  tasks_.emplace(task.serial(), Task{*task.call, task.kind, task.depth});
  if (task.call->has_code()) HoldCode(ObjectId::Of(task.call->code()));
  bytes_ += ages_.emplace_back(task.serial(), kBytesOfATask + BytesOf(*task.call)).second;
  for (; bytes_ > kMostBytes || (code_bytes_ > kMostCodeBytes && codes_.size() > 1);
       ages_.pop_front()) {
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
  if (task->second.call.has_code()) ReleaseCode(ObjectId::Of(task->second.call.code()));
  return tasks_.erase(task);
}

void Lineage::HoldCode(ObjectId id) {
  Code& code = codes_[id];
  if (code.tasks++ > 0) return;
  objects_.Pin(id);
  if (const internal::Value* value = objects_.Find(id)) {
    code.bytes = value->data().size() + value->blob().size();
  }
  code_bytes_ += code.bytes;
}

void Lineage::ReleaseCode(ObjectId id) {
  Code& code = codes_.at(id);
  if (--code.tasks > 0) return;
  code_bytes_ -= code.bytes;
  codes_.erase(id);
  objects_.Unpin(id);
}

}  // namespace covey::worker
