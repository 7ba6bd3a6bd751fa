#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <grpcpp/server.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/async_stream.h>
#include <grpcpp/support/async_unary_call.h>

#include "common/address.h"
#include "common/listening.h"
#include "common/loop.h"
#include "common/rpc/channel.h"
#include "common/rpc/keyring.h"
#include "common/rpc/queue.h"

namespace covey {

// One call, as its handler sees it.
class Call {
 public:
  // Waits until `deadline`. False, at once, if the client has gone or the server is stopping.
  bool Sleep(Instant deadline);

  bool IsOver() const { return over_.done; }

  // Makes the call's reads and writes fail.
  void Cancel() { context_.TryCancel(); }

  // The client's IP address.
  std::string PeerHost() const;

  // Before the first write.
  void AddHeader(const std::string& key, const std::string& value) {
    context_.AddInitialMetadata(key, value);
  }

 protected:
  friend class Server;

  grpc::ServerContext context_;
  Completion over_;
};

// A call with a stream in one direction or both. One fiber may read while another writes.
template <typename Responder>
class StreamCall : public Call {
 public:
  explicit StreamCall(Queue& queue) : queue_(queue) {}

  // False at the end of the stream.
  template <typename Message>
  bool Read(Message& message) {
    return queue_.Await([&](void* tag) { responder_.Read(&message, tag); });
  }

  // False if the client has gone.
  template <typename Message>
  bool Write(const Message& message) {
    return queue_.Await([&](void* tag) { responder_.Write(message, tag); });
  }

 private:
  friend class Server;

  Queue& queue_;
  Responder responder_{&context_};
};

template <typename Response>
using WriteCall = StreamCall<grpc::ServerAsyncWriter<Response>>;
template <typename Request, typename Response>
using ReadCall = StreamCall<grpc::ServerAsyncReader<Response, Request>>;
template <typename Request, typename Response>
using DuplexCall = StreamCall<grpc::ServerAsyncReaderWriter<Response, Request>>;

class Port;

// A gRPC server that runs each call on a fiber of its own, with reflection and the health service.
// Every call of every service needs the token, and is refused before its body is read. Beyond
// loopback it needs TLS too, and so a keyring that has an identity from the start.
// While it has as many calls as it can take, others get UNAVAILABLE.
// Create, use and destroy it on one loop.
class Server {
 public:
  // `services` are generated AsyncServices, which must outlive the server. Before the calling fiber
  // next waits, pass each of their methods to Handle. With `ping_every`, a client that has a call
  // open and takes longer than that to answer a ping is disconnected.
  static absl::StatusOr<std::unique_ptr<Server>> Listen(
      const Address& address, const std::shared_ptr<const Keyring>& keyring,
      const std::vector<grpc::Service*>& services,
      std::optional<Duration> ping_every = std::nullopt);

  ~Server();

  // Closes the port and its connections, and waits for the handlers to return. The queue works on.
  // Safe to repeat, and done by the destructor.
  void Stop();

  int port() const { return port_; }

  // Before Stop. Listens at `host` instead, on the same port, and keeps its connections.
  absl::Status MoveTo(const std::string& host);

  // Has `take`, which must not wait, get the port's connections that speak HTTP/1. Nothing has been
  // read from them, and no token is checked.
  void ShareWithHttp(std::function<void(AcceptedSocket, bool is_tls)> take);

  // For the process's own calls as a client. With one queue there is one polling thread, and no
  // message is read by one such thread only to be handed to another.
  Queue& queue() { return *queue_; }

  // Handle(service, &AsyncService::RequestFoo, handler), for each of the four kinds of method.
  template <typename Service, typename Base, typename Request, typename Response, typename Handler>
  void Handle(Service& service,
              void (Base::*request)(grpc::ServerContext*, Request*,
                                    grpc::ServerAsyncResponseWriter<Response>*,
                                    grpc::CompletionQueue*, grpc::ServerCompletionQueue*, void*),
              Handler handler /* (Request&) -> StatusOr<Response> */) {
    Accept<grpc::ServerAsyncResponseWriter<Response>, Request>(
        service, request, [=](auto& call, Request& message) { Reply(call, handler(message)); });
  }

  template <typename Service, typename Base, typename Request, typename Response, typename Handler>
  void Handle(Service& service,
              void (Base::*request)(grpc::ServerContext*, Request*,
                                    grpc::ServerAsyncWriter<Response>*, grpc::CompletionQueue*,
                                    grpc::ServerCompletionQueue*, void*),
              Handler handler /* (Request&, WriteCall<Response>&) -> Status */) {
    Accept<grpc::ServerAsyncWriter<Response>, Request>(
        service, request,
        [=](auto& call, Request& message) { Finish(call, handler(message, call)); });
  }

  template <typename Service, typename Base, typename Request, typename Response, typename Handler>
  void Handle(Service& service,
              void (Base::*request)(grpc::ServerContext*,
                                    grpc::ServerAsyncReader<Response, Request>*,
                                    grpc::CompletionQueue*, grpc::ServerCompletionQueue*, void*),
              Handler handler /* (ReadCall<Request, Response>&) -> StatusOr<Response> */) {
    Accept<grpc::ServerAsyncReader<Response, Request>>(
        service, request, [=](auto& call) { Reply(call, handler(call)); });
  }

  template <typename Service, typename Base, typename Request, typename Response, typename Handler>
  void Handle(Service& service,
              void (Base::*request)(grpc::ServerContext*,
                                    grpc::ServerAsyncReaderWriter<Response, Request>*,
                                    grpc::CompletionQueue*, grpc::ServerCompletionQueue*, void*),
              Handler handler /* (DuplexCall<Request, Response>&) -> Status */) {
    Accept<grpc::ServerAsyncReaderWriter<Response, Request>>(
        service, request, [=](auto& call) { Finish(call, handler(call)); });
  }

 private:
  class Health;

  Server();

  // Whether one more call may be served.
  absl::Status CheckRoom() const;

  // Keeps one fiber waiting for the method's next call. `Request` is there if the method takes one
  // message from the client.
  template <typename Responder, typename... Request, typename Service, typename Method,
            typename Serve>
  void Accept(Service& service, Method method, Serve serve) {
    fibers_.Spawn([=, this, &service] {
      if (stopping_) return;
      StreamCall<Responder> call(*queue_);
      call.context_.AsyncNotifyWhenDone(&call.over_);
      const auto run = [&](Request... message) {
        const bool started = queue_->Await([&](void* tag) {
          (service.*method)(&call.context_, &message..., &call.responder_, queue_->get(),
                            queue_->get(), tag);
        });
        if (!started) return;
        Accept<Responder, Request...>(service, method, serve);
        if (const absl::Status room = CheckRoom(); room.ok()) {
          ++calls_;
          serve(call, message...);
          --calls_;
        } else {
          Finish(call, room);
        }
        while (!call.over_.done) call.over_.event.Wait();
      };
      run(Request()...);
    });
  }

  template <typename Responder, typename Response>
  static void Reply(StreamCall<Responder>& call, const absl::StatusOr<Response>& response) {
    if (!response.ok()) return Finish(call, response.status());
    call.queue_.Await([&](void* tag) { call.responder_.Finish(*response, grpc::Status::OK, tag); });
  }

  // If the method has a single response, `status` must be an error.
  template <typename Responder>
  static void Finish(StreamCall<Responder>& call, const absl::Status& status) {
    call.queue_.Await([&](void* tag) {
      if constexpr (requires { &Responder::FinishWithError; }) {
        call.responder_.FinishWithError(ToGrpc(status), tag);
      } else {
        call.responder_.Finish(ToGrpc(status), tag);
      }
    });
  }

  std::unique_ptr<Health> health_;
  std::optional<Queue> queue_;
  std::unique_ptr<grpc::Server> server_;
  std::unique_ptr<Port> listener_;
  FiberGroup fibers_;
  int port_ = 0;
  int calls_ = 0;
  bool stopping_ = false;
};

}  // namespace covey
