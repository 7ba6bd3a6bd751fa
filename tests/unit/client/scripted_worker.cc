#include "tests/unit/client/scripted_worker.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <future>
#include <map>
#include <thread>

#include "common/loop.h"
#include "tests/support/proto.h"

namespace covey::client {

class ScriptedWorker final : public worker::Sessions::Listener {
 public:
  static ScriptedWorker& Get() {
    static auto* const worker = new ScriptedWorker;
    return *worker;
  }

  ProcessId OnDriver() override {
    WorkerEnd& end = Add();
    driver.set_value(&end);
    return end.id();
  }

  void OnMessage(ProcessId process, internal::FromProcess& message) override {
    ends.at(process)->OnMessage(message);
  }

  void OnClosed(ProcessId process, const absl::Status& why) override {
    WorkerEnd& end = *ends.at(process);
    end.Change([&] { end.why_closed_ = why; });
  }

  void OnRoom(ProcessId process) override {
    WorkerEnd& end = *ends.at(process);
    end.Change([&] { end.has_room_ = true; });
  }

  WorkerEnd& Add() {
    const ProcessId id{ends.size() + 1};
    return *(ends[id] = std::unique_ptr<WorkerEnd>(new WorkerEnd(id)));
  }

  Fd store{memfd_create("store", MFD_CLOEXEC)};
  char* store_bytes = nullptr;
  Loop* loop = nullptr;
  std::thread::id thread;
  std::unique_ptr<worker::Sessions> sessions;
  std::string name;
  std::map<ProcessId, std::unique_ptr<WorkerEnd>> ends;
  std::promise<WorkerEnd*> driver;

 private:
  ScriptedWorker() {
    COVEY_CHECK(ftruncate(store.get(), kStoreBytes) == 0);
    store_bytes = static_cast<char*>(
        mmap(nullptr, kStoreBytes, PROT_READ | PROT_WRITE, MAP_SHARED, store.get(), 0));
    std::thread([this] {
      loop = &Loop::Current();
      thread = std::this_thread::get_id();
      sessions = worker::Sessions::Create(*this, store.get());
      name = sessions->Listen().value();
      started_.set_value();
      Event().Wait();
    }).detach();
    started_.get_future().wait();
  }

  std::promise<void> started_;
};

void WorkerEnd::Run(const std::function<void(worker::Sessions&)>& work) {
  ScriptedWorker& worker = ScriptedWorker::Get();
  if (std::this_thread::get_id() == worker.thread) return work(*worker.sessions);
  std::packaged_task<void()> task([&] { work(*worker.sessions); });
  const std::future<void> done = task.get_future();
  worker.loop->Post(std::move(task));
  done.wait();
}

WorkerEnd& WorkerEnd::Open(Fd& socket) {
  WorkerEnd* end = nullptr;
  Run([&](worker::Sessions& sessions) {
    end = &ScriptedWorker::Get().Add();
    socket = sessions.Open(end->id()).value();
  });
  return *end;
}

WorkerEnd& WorkerEnd::Connect(Fd& socket) {
  ScriptedWorker& worker = ScriptedWorker::Get();
  std::future<WorkerEnd*> end;
  Run([&](worker::Sessions&) { end = (worker.driver = {}).get_future(); });
  sockaddr_un address = {.sun_family = AF_UNIX};
  worker.name.copy(address.sun_path + 1, worker.name.size());
  socket = Fd(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  COVEY_CHECK(connect(socket.get(), reinterpret_cast<sockaddr*>(&address),
                      offsetof(sockaddr_un, sun_path) + 1 + worker.name.size()) == 0);
  return *end.get();
}

char* WorkerEnd::store() { return ScriptedWorker::Get().store_bytes; }

void WorkerEnd::SetScript(Script script) {
  Run([&](worker::Sessions&) { script_ = std::move(script); });
}

void WorkerEnd::Send(const internal::ToProcess& message) {
  Run([&](worker::Sessions& sessions) { sessions.Send(id_, message); });
}

void WorkerEnd::Send(const std::string& text) { Send(Proto<internal::ToProcess>(text)); }

void WorkerEnd::Answer(const internal::FromProcess& request, const std::string& reply) {
  internal::ToProcess message;
  *message.add_replies() = Proto<internal::Reply>(reply);
  message.mutable_replies(0)->set_number(request.request().number());
  Send(message);
}

void WorkerEnd::OnMessage(internal::FromProcess& message) {
  if (script_ && script_(message)) return;
  if (message.has_hello()) return Send("welcome { node_name: 'here' first_serial: 100 }");
  const bool is_empty_request = message.request().what_case() == internal::Request::WHAT_NOT_SET;
  if (message.has_request() && (is_empty_request || message.request().goodbye())) {
    return Answer(message, "");
  }
  Change([&] { messages_.push_back(std::move(message)); });
}

void WorkerEnd::Change(const std::function<void()>& change) {
  const std::lock_guard lock(mutex_);
  change();
  changed_.notify_all();
}

internal::FromProcess WorkerEnd::Next() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return !messages_.empty(); });
  internal::FromProcess message = std::move(messages_.front());
  messages_.pop_front();
  return message;
}

std::string WorkerEnd::NextText() { return Next().ShortDebugString(); }

absl::Status WorkerEnd::WhyClosed() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return !why_closed_.ok(); });
  return why_closed_;
}

void WorkerEnd::WaitForRoom() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return has_room_; });
}

std::vector<std::string> WorkerEnd::Rest() {
  Run([&](worker::Sessions& sessions) { sessions.Drain(id_); });
  const std::lock_guard lock(mutex_);
  std::vector<std::string> texts;
  texts.reserve(messages_.size());
  for (const auto& message : messages_) texts.push_back(message.ShortDebugString());
  messages_.clear();
  return texts;
}

absl::StatusOr<std::shared_ptr<Client>> JoinOver(Fd socket, const Patience& patience) {
  struct Access final : ClusterAccess {
    Fd TakeSocket() override { return std::move(socket); }
    const std::string& address() const override { return head; }
    bool is_private() const override { return true; }
    void Abandon() override {}

    Fd socket;
    std::string head;
  };
  auto access = std::make_unique<Access>();
  access->socket = std::move(socket);
  return Client::Join(std::move(access), Proto<internal::Job>("name: 'test'"), patience);
}

int InFork(const std::function<int()>& body) {
  const pid_t child = fork();
  if (child == 0) _exit(body());
  int status = 0;
  COVEY_CHECK(waitpid(child, &status, 0) == child);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

}  // namespace covey::client
