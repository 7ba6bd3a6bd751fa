#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <string>

#include <absl/functional/function_ref.h>

#include "common/thread_pool.h"
#include "head/web/query.h"
#include "head/web/source.h"
#include "head/web/trial_feed.h"

namespace covey::head {

// The answers to those who have signed in: see dashboard/src/api_types.ts. Used on one loop, which
// only asks the source. All reading of files and writing of JSON is done on threads of its own.
class WebApi {
 public:
  struct Request {
    Query query;
    std::string body;
  };

  using Answer = absl::StatusOr<std::string>;
  using Method = Answer(const Request& request);

  // `source` must outlive this.
  explicit WebApi(WebSource& source) : source_(source) {}

  // Each waits.
  Method Cluster, Serving, Experiments, Details, Why, Trials, Trial, Curves, Log, Csv, Report;
  Method Stop, Resume, Metrics;

  // From now on, work that has not begun fails.
  void Close() { closing_ = true; }

 private:
  struct Feed {
    std::string folder;
    std::mutex mutex;
    TrialFeed trials;
  };

  using Reading = absl::FunctionRef<Answer(ExperimentReader&)>;

  Answer Compute(ThreadPool& pool, absl::FunctionRef<Answer()> work);
  Answer Read(ThreadPool& pool, const std::string& folder, Reading read);
  template <typename Message>
  Answer AsJson(absl::StatusOr<Message> message);

  absl::StatusOr<std::string> FolderOf(const Query& query);
  absl::StatusOr<v1::GetResponse> DetailsOf(const Query& query);
  Answer ReadTrial(const Query& query,
                   absl::FunctionRef<Answer(const fs::path& folder, const v1::Trial&)> read);
  std::shared_ptr<Feed> FeedOf(const std::string& folder);

  WebSource& source_;
  std::atomic<bool> closing_ = false;

  // The last used is first.
  std::list<std::shared_ptr<Feed>> feeds_;

  // What reads many trials' histories, or all trials at once, holds up no poll and no scrape.
  ThreadPool quick_{2};
  ThreadPool curves_{1};
  ThreadPool exports_{1};
};

}  // namespace covey::head
