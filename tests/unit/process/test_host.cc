#include "tests/unit/process/test_host.h"

#include <sys/socket.h>

#include <gtest/gtest.h>

#include "worker/process/remote_trees.h"

namespace covey::worker {

internal::Environment TestHost::With(const std::vector<std::string>& variables) {
  internal::Environment environment;
  environment.mutable_program()->add_args(fs::read_symlink("/proc/self/exe"));
  environment.mutable_program()->mutable_env()->Add(variables.begin(), variables.end());
  return environment;
}

TestHost::Process& TestHost::Start(const internal::Environment& environment, JobId job) {
  const ProcessId id{processes.size() + 1};
  SocketPair sockets = MakeSocketPair().value();
  Process& process = processes[id] = {.id = id, .session = std::move(sockets.ours)};
  executors.Start(id, job, environment, std::move(sockets.theirs));
  EXPECT_FALSE(process.exit);
  return process;
}

void TestHost::Tell(const Process& process, const std::string& command) {
  const std::string line = command + "\n";
  EXPECT_EQ(send(process.session.get(), line.data(), line.size(), MSG_NOSIGNAL), std::ssize(line));
}

std::string TestHost::Ask(Process& process, const std::string& command) {
  const size_t before = process.out.size();
  Tell(process, command);
  char done = 0;
  Await([&] { return process.exit || recv(process.session.get(), &done, 1, MSG_DONTWAIT) == 1; });
  EXPECT_FALSE(process.exit) << process.exit->ShortDebugString();
  executors.DrainOutput(process.id);
  return process.out.substr(before);
}

const internal::Exit& TestHost::AwaitExit(const Process& process) {
  Await([&] { return process.exit.has_value(); });
  return *process.exit;
}

pid_t TestHost::TemplateOf(Process& process) {
  return Process{.out = Ask(process, "parent")}.Pids().at(0);
}

void TestHost::Attach(internal::Environment& environment, const std::string& name,
                      Attachment::Form form, std::string bytes) {
  const ObjectId object = {NodeId{1}, objects_.size() + 1};
  objects_[object] = std::move(bytes);
  Attachment& attachment = *environment.add_attachments();
  object.WriteTo(attachment.mutable_object());
  attachment.set_name(name);
  attachment.set_form(form);
}

void TestHost::OnOutput(ProcessId process, bool is_error_stream, absl::string_view bytes) {
  Process& printer = processes.at(process);
  EXPECT_FALSE(printer.exit);
  (is_error_stream ? printer.err : printer.out).append(bytes.data(), bytes.size());
}

void TestHost::OnExit(ProcessId process, internal::Exit exit) {
  Process& ended = processes.at(process);
  EXPECT_FALSE(ended.exit);
  ended.exit = std::move(exit);
  ended.session = Fd();
  ended.survivors = ended.Pids();
  std::erase_if(ended.survivors, std::not_fn(Exists));
}

absl::Status TestHost::ReadAttachment(ObjectId object,
                                      absl::FunctionRef<absl::Status(absl::string_view)> use) {
  ++reads;
  COVEY_RETURN_IF_ERROR(before_read());
  return use(objects_.at(object));
}

}  // namespace covey::worker
