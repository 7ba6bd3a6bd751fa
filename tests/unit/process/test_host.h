#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tests/unit/process/test_worker.h"

namespace covey::worker {

// A real runner's executors, with a stand-in for the rest of the worker. Their template is this
// program: see test_template.cc.
class TestHost : public Executors::Listener {
 public:
  using Attachment = internal::Environment::Attachment;

  struct Process {
    // The pids that it printed as "pid=N".
    std::vector<pid_t> Pids() const { return TestWorker::Trial{.output = out}.Pids(); }

    ProcessId id;
    Fd session;
    std::string out;
    std::string err;
    std::optional<internal::Exit> exit;

    // Those of Pids that still existed at OnExit.
    std::vector<pid_t> survivors;
  };

  // With `other`, it uses those executors instead.
  explicit TestHost(Executors* other = nullptr)
      : executors(other ? *other : worker.runner->executors()) {
    executors.Attach(*this);
  }
  ~TestHost() override { executors.Close(); }

  static internal::Environment With(const std::vector<std::string>& variables = {});

  Process& Start(const internal::Environment& environment = With(), JobId job = JobId{1});
  static void Tell(const Process& process, const std::string& command);

  // Waits until the process has carried out the command or ended. Returns what it printed
  // meanwhile.
  std::string Ask(Process& process, const std::string& command);

  static const internal::Exit& AwaitExit(const Process& process);
  pid_t TemplateOf(Process& process);

  // Makes an object of `bytes`, and attaches it.
  void Attach(internal::Environment& environment, const std::string& name, Attachment::Form form,
              std::string bytes);

  TestWorker worker;
  Executors& executors;
  std::map<ProcessId, Process> processes;
  bool wants_output = true;

  // Asked first, and may wait or fail.
  std::function<absl::Status()> before_read = absl::OkStatus;
  int reads = 0;

 private:
  void OnOutput(ProcessId process, bool is_error_stream, absl::string_view bytes) override;
  bool WantsOutput(ProcessId /*process*/) override { return wants_output; }
  void OnExit(ProcessId process, internal::Exit exit) override;
  absl::Status ReadAttachment(ObjectId object,
                              absl::FunctionRef<absl::Status(absl::string_view)> use) override;

  std::map<ObjectId, std::string> objects_;
};

}  // namespace covey::worker
