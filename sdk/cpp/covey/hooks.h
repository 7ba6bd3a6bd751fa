// The machinery behind <covey/serve.h>: the methods of a class that Covey calls by their names.

#pragma once

#include <string>
#include <type_traits>
#include <typeinfo>

#include <absl/status/statusor.h>

#include "covey/http.h"
#include "covey/invoke.h"

namespace covey::inline sdk::detail {

// Takes the response to one request, either whole or as a stream.
class Responder : public serve::Stream {
 public:
  virtual absl::Status Send(const serve::Response& response) = 0;

 protected:
  ~Responder() = default;
};

// Each is null if the class has no such method.
struct Hooks {
  using Check = absl::Status(void* instance);
  using Reconfigure = absl::Status(void* instance, const std::string& json);
  using Answer = absl::Status(void* instance, const serve::Request& request, Responder& responder);

  // Registers it.
  Hooks(const std::type_info& of_class, Check* checker, Reconfigure* reconfigurer,
        Answer* answerer);

  const std::type_info& replica_class;
  Check* check;
  Reconfigure* reconfigure;
  Answer* answer;
};

template <typename Body>
absl::Status StatusOfHook(Body body) {
  using Returned = decltype(body());
  if constexpr (std::is_void_v<Returned>) {
    body();
    return absl::OkStatus();
  } else if constexpr (std::same_as<Returned, absl::Status>) {
    return body();
  } else {
    static_assert(kFalseFor<Body>,
                  "covey: CheckHealth, Reconfigure and a HandleHttp that streams return void or "
                  "absl::Status");
  }
}

// In these three, a method that has the name but other parameters is an error, lest it be ignored.

template <typename Class>
Hooks::Check* CheckOf() {
  if constexpr (requires(Class& self) { self.CheckHealth(); }) {
    return [](void* self) {
      return StatusOfHook([&] { return static_cast<Class*>(self)->CheckHealth(); });
    };
  } else {
    static_assert(!requires { &Class::CheckHealth; }, "covey: CheckHealth takes no arguments");
    return nullptr;
  }
}

template <typename Class>
Hooks::Reconfigure* ReconfigureOf() {
  if constexpr (requires(Class& self, const std::string& json) { self.Reconfigure(json); }) {
    return [](void* self, const std::string& json) {
      return StatusOfHook([&] { return static_cast<Class*>(self)->Reconfigure(json); });
    };
  } else {
    static_assert(!requires { &Class::Reconfigure; }, "covey: Reconfigure takes a string");
    return nullptr;
  }
}

template <typename Class>
Hooks::Answer* AnswerOf() {
  using serve::Request;
  constexpr bool kReturns = requires(Class& self, const Request& request) {
    { self.HandleHttp(request) } -> std::convertible_to<absl::StatusOr<serve::Response>>;
  };
  constexpr bool kStreams = requires(Class& self, const Request& request, serve::Stream& stream) {
    self.HandleHttp(request, stream);
  };
  static_assert(!(kReturns && kStreams), "covey: a class can have only one HandleHttp");
  if constexpr (kReturns) {
    return [](void* self, const Request& request, Responder& responder) {
      const absl::StatusOr<serve::Response> response =
          static_cast<Class*>(self)->HandleHttp(request);
      return response.ok() ? responder.Send(*response) : response.status();
    };
  } else if constexpr (kStreams) {
    return [](void* self, const Request& request, Responder& responder) {
      serve::Stream& stream = responder;
      return StatusOfHook([&] { return static_cast<Class*>(self)->HandleHttp(request, stream); });
    };
  } else {
    static_assert(
        !requires { &Class::HandleHttp; },
        "covey: HandleHttp takes a const Request& and returns a Response, or takes a "
        "Stream& too");
    return nullptr;
  }
}

template <typename Class>
inline const Hooks kHooks(typeid(Class), CheckOf<Class>(), ReconfigureOf<Class>(),
                          AnswerOf<Class>());

}  // namespace covey::inline sdk::detail
