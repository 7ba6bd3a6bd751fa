#pragma once

#include <memory>

#include <absl/functional/function_ref.h>
#include <absl/strings/string_view.h>

#include "common/file.h"
#include "common/object_id.h"
#include "common/status.h"
#include "covey/internal/work.pb.h"

namespace covey::worker {

// Starts the processes that run tasks and actors, each as a fork of a warm template, and follows
// their process trees. Used on one loop, which it never blocks. See Runner::executors.
class Executors {
 public:
  // Called on the loop, never from within a call to Executors other than DrainOutput. All but
  // ReadAttachment must not wait.
  class Listener {
   public:
    virtual ~Listener() = default;

    virtual void OnOutput(ProcessId process, bool is_error_stream, absl::string_view bytes) = 0;

    // While this is false, the output of a live tree is not read. See OutputWanted.
    virtual bool WantsOutput(ProcessId process) = 0;

    // Once for each Start, after all output, when no process of the tree is left. The cause is
    // NOT_STARTED if the environment is at fault, and `error` then ends with what the template
    // printed; NODE_FAULT if this node is; else FINISHED or STOPPED, with the status or the signal.
    // One that died because its template did has an `error` too, which says so.
    virtual void OnExit(ProcessId process, internal::Exit exit) = 0;

    // Called on a fiber, which waits. Calls `use` with the object's bytes; it may wait too.
    virtual absl::Status ReadAttachment(ObjectId object,
                                        absl::FunctionRef<absl::Status(absl::string_view)> use) = 0;
  };

  // Call once, before all else. The listener must last until Close has returned.
  virtual void Attach(Listener& listener) = 0;

  // Processes of one job share a template if their environments are the same but for the variable
  // CUDA_VISIBLE_DEVICES, which is set after the fork. `socket` is the process's end of its
  // session.
  virtual void Start(ProcessId process, JobId job, const internal::Environment& environment,
                     Fd socket) = 0;

  // SIGKILL to the whole tree. It may come at any step, and does nothing once the tree is gone.
  virtual void Kill(ProcessId process) = 0;

  // Whether it has started a process that is still there.
  virtual bool HasChildren(ProcessId process) = 0;

  // Passes on, now, what the process has printed.
  virtual void DrainOutput(ProcessId process) = 0;

  // WantsOutput may have become true for some process. Cheap if none is held back.
  virtual void OutputWanted() = 0;

  // Each of the job's templates ends as soon as it has no process, and its files go. Otherwise that
  // happens after a minute with none, or sooner if many templates are idle.
  virtual void EndJob(JobId job) = 0;

  // Kills every tree and template, waits until they are gone, and calls the listener no more. It
  // also waits for each ReadAttachment that is under way. Safe to repeat.
  virtual void Close() = 0;

 protected:
  ~Executors() = default;
};

}  // namespace covey::worker
