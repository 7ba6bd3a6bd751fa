#include "head/rpc/web_calls.h"

#include "common/text.h"

namespace covey::head {

v1::ClusterStatus DescribeHead(Shell& shell) {
  v1::ClusterStatus status = shell.core().Describe();
  shell.damaged().Describe(status);
  status.set_storage_error(ToUtf8(shell.storage_status().message()));
  return status;
}

absl::StatusOr<std::string> WebCalls::FolderOf(const std::string& name) {
  COVEY_ASSIGN_OR_RETURN(ExperimentKey key, lifecycle_.Find(name));
  shell_.Settle(key.folder);
  return std::move(key.folder);
}

}  // namespace covey::head
