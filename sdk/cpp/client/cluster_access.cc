#include "sdk/cpp/client/cluster_access.h"

#include <absl/strings/str_cat.h>

#include "common/companion.h"
#include "common/discovery.h"

namespace covey::client {
namespace {

// All the choosing is done by `covey for-driver`, which has gRPC.
class CompanionAccess final : public ClusterAccess {
 public:
  CompanionAccess(Companion companion, internal::HeadRecord worker, Fd socket)
      : companion_(std::move(companion)), worker_(std::move(worker)), socket_(std::move(socket)) {}

  Fd TakeSocket() override { return std::move(socket_); }
  const std::string& address() const override { return worker_.address(); }
  bool is_private() const override { return worker_.is_private(); }

  void Abandon() override {
    companion_.Abandon();
    socket_ = Fd();
  }

 private:
  Companion companion_;
  const internal::HeadRecord worker_;
  Fd socket_;
};

absl::StatusOr<std::unique_ptr<ClusterAccess>> Connect(const ClusterChoice& choice) {
  COVEY_RETURN_IF_ERROR(Resources::FromMap(choice.resources).status());
  if (choice.store_bytes < 0) {
    return absl::InvalidArgumentError("the size of the object store must not be negative");
  }
  std::vector<std::string> words = {kDriverCommand};
  if (!choice.address.empty()) words.push_back("--head=" + choice.address);
  if (choice.store_bytes > 0) {
    words.push_back(absl::StrCat("--object-store-memory=", choice.store_bytes));
  }
  absl::StatusOr<Companion> companion =
      Companion::Start(choice.program, std::move(words), choice.resources);
  if (!companion.ok()) {
    return absl::UnavailableError(absl::StrCat(
        companion.status().message(), "; set COVEY_BINARY to the path of the covey program"));
  }
  COVEY_ASSIGN_OR_RETURN(internal::HeadRecord worker, companion->WaitUntilReady());
  COVEY_ASSIGN_OR_RETURN(Fd socket, ConnectToWorker(worker.socket()));
  return std::make_unique<CompanionAccess>(*std::move(companion), std::move(worker),
                                           std::move(socket));
}

}  // namespace

absl::StatusOr<std::unique_ptr<ClusterAccess>> ClusterAccess::Open(const ClusterChoice& choice) {
  absl::StatusOr<std::unique_ptr<ClusterAccess>> access = Connect(choice);
  if (access.ok() || absl::IsInvalidArgument(access.status())) return access;
  return absl::UnavailableError(access.status().message());
}

}  // namespace covey::client
