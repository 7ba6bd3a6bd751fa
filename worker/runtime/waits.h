#pragma once

#include <map>
#include <string>
#include <vector>

#include <absl/container/btree_set.h>

#include "worker/runtime/blob_access.h"
#include "worker/runtime/caller.h"
#include "worker/runtime/host.h"

namespace covey::worker {

// The waits of the processes that run calls. It has a blocked process's CPUs lent, and tells the
// head of waits that last, so that it can find deadlocks.
class Waits {
 public:
  Waits(BlobAccess& blobs, Caller& caller, Host& host, HostedLeases& leases, Mail& mail,
        Objects& objects, Timers& timers)
      : blobs_(blobs),
        caller_(caller),
        host_(host),
        leases_(leases),
        mail_(mail),
        objects_(objects),
        timers_(timers) {}

  void OnBlock(LeaseId lease, const internal::FromProcess::Block& block);
  void OnUnblock(LeaseId lease, uint64_t wait);

  // See BlobAccess::OnStall. The process takes the object to be ready, and says nothing of this
  // wait.
  void OnStall(LeaseId lease, uint64_t ticket, std::optional<ObjectId> object);

  // One of its calls has finished, so the rest may all be blocked now.
  void OnFinish(LeaseId lease);

  void OnSurvey(uint64_t number);
  void OnFailWait(const internal::FromHead::FailWait& order);

  void Flush();
  void Resync();

  // Call a few times a second.
  void Tick();

 private:
  struct Wait {
    std::vector<ObjectId> objects;
    uint32_t needed = 0;
    uint32_t slots = 0;
    bool has_timeout = false;
    Instant since;

    // Until this has arrived, a caller may take a call that ended before the wait for one that is
    // queued behind it.
    std::optional<Mail::Mark> said_before;
  };

  struct Waiting {
    std::map<uint64_t, Wait> waits;
    uint64_t slots = 0;

    // Of the waits with no timeout.
    uint64_t untimed_slots = 0;

    bool blocked = false;
    Instant changed;

    // What the head was last told.
    bool lent = false;
    bool has_timer = false;
  };

  void Review(LeaseId id);
  void SendLend(LeaseId id, bool lent);
  bool Describe(const Wait& wait, internal::Waits::Wait& described, int64_t& budget) const;
  bool DescribeChoice(const std::vector<ObjectId>& objects, internal::Waits::Wait& described,
                      int64_t& budget) const;
  void MarkNewWaits();
  void Report(bool even_if_unchanged);

  BlobAccess& blobs_;
  Caller& caller_;
  Host& host_;
  HostedLeases& leases_;
  Mail& mail_;
  Objects& objects_;
  Timers& timers_;
  std::map<LeaseId, Waiting> waiting_;
  absl::btree_set<LeaseId> changed_;
  uint64_t survey_ = 0;
  Instant next_report_;

  // Without its ages.
  std::string last_report_;
};

}  // namespace covey::worker
