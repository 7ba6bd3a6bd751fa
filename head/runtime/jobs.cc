#include "head/runtime/jobs.h"

#include <algorithm>

#include "common/object_id.h"

namespace covey::head {
namespace {

// A driver that has had this many has got the point.
constexpr size_t kMostNotices = 100;

}  // namespace

void Jobs::Start(const internal::Job& job) {
  const JobId id{job.id()};
  const NodeId home{job.home().node()};
  if (jobs_.contains(id)) return;
  if (!mail_.FindPeer(home)) return rows_.Erase(Rows::Kind::kJob, Hex(job.id()));
  jobs_[id] = {cluster_.AddOwner(kRootOwner, {"job", job.name(), Hex(job.id())}), home};
  rows_.Put(Rows::Kind::kJob, Hex(job.id()),
            [&](internal::RuntimeRecord& record) { *record.mutable_job() = job; });
}

void Jobs::OnEnd(NodeId node, JobId id) {
  const auto found = jobs_.find(id);
  if (found != jobs_.end() && found->second.home == node) End(id, "has ended");
}

void Jobs::OnServes(NodeId node, JobId id) {
  const auto found = jobs_.find(id);
  if (found == jobs_.end()) return mail_.Tell(node).set_job_ended(Raw(id));
  found->second.servers.Add(node, mail_);
}

void Jobs::OnSynced(NodeId node, const internal::ToHead::Synced& synced) {
  const absl::flat_hash_set<uint64_t> connected(synced.jobs().begin(), synced.jobs().end());
  for (const JobId id : AtHome(node)) {
    if (!connected.contains(Raw(id))) End(id, "has ended");
  }
}

void Jobs::OnNodeLost(NodeId node, const std::string& why) {
  for (const JobId id : AtHome(node)) End(id, "lost its driver when " + why);
}

std::vector<JobId> Jobs::AtHome(NodeId node) const {
  std::vector<JobId> ids;
  for (const auto& [id, job] : jobs_) {
    if (job.home == node) ids.push_back(id);
  }
  return ids;
}

void Jobs::End(JobId id, std::string how) {
  const Job job = std::move(jobs_.extract(id).mapped());
  rows_.Erase(Rows::Kind::kJob, Hex(Raw(id)));
  job.servers.Tell(mail_, [&](internal::FromHead& item) { item.set_job_ended(Raw(id)); });
  cluster_.EndOwner(job.owner, true, std::move(how));
}

std::optional<Parent> Jobs::ParentOf(const internal::Origin& origin) const {
  if (const auto job = jobs_.find(JobId{origin.owner()}); job != jobs_.end()) {
    return Parent{job->second.owner, job->second.owner};
  }
  const auto life = lives_.find(LeaseId{origin.owner()});
  if (life == lives_.end() || !cluster_.tree().IsAlive(life->second.owner)) return std::nullopt;
  return life->second;
}

void Jobs::Notify(JobId id, std::string topic, absl::FunctionRef<std::string()> line) {
  const auto found = jobs_.find(id);
  if (found == jobs_.end()) return;
  Job& job = found->second;
  if (job.topics.size() >= kMostNotices || !job.topics.insert(std::move(topic)).second) return;
  internal::Output& notice = *mail_.Tell(job.home).mutable_notice();
  notice.set_job(Raw(id));
  notice.set_is_error_stream(true);
  notice.set_lines(line() + "\n");
}

}  // namespace covey::head
