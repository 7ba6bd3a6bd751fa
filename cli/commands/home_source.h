#pragma once

#include <string>

#include "cli/commands/connection.h"
#include "common/thread_pool.h"
#include "head/web/source.h"

namespace covey::cli {

// What the dashboard shows with no standing head: the home folder's experiments, each as told by
// the cluster that runs it for as long as one does, and the newest of those clusters. So a page
// outlasts the `covey run` that it follows.
class HomeSource final : public head::WebSource {
 public:
  // `reader` is from Connection::ToReader.
  explicit HomeSource(Connection reader) : reader_(std::move(reader)) {}

  absl::StatusOr<v1::ClusterStatus> DescribeCluster() override;
  absl::StatusOr<v1::ServeStatus> DescribeServing() override;
  absl::StatusOr<v1::ListResponse> List(const v1::ListRequest& request) override;
  absl::StatusOr<v1::GetResponse> Get(const v1::GetRequest& request) override;
  absl::StatusOr<v1::WhyResponse> Why(const v1::WhyRequest& request) override;
  absl::StatusOr<v1::ExperimentStatus> Stop(const v1::StopRequest& request) override;
  absl::StatusOr<v1::ExperimentStatus> Resume(const v1::ResumeRequest& request) override;
  absl::StatusOr<std::string> FolderOf(const std::string& name) override;

 private:
  // Each calls `ask(Client&)` on the pool. A private cluster may end at any moment, and then the
  // next is asked, and at last the reader.
  template <typename Ask>
  auto AskNewest(Ask ask);
  template <typename Ask>
  auto AskRunner(const std::string& name, Ask ask);

  const Connection reader_;
  ThreadPool pool_{4};
};

}  // namespace covey::cli
