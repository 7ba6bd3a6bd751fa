// The machinery behind <covey/covey.h>: from typed calls to bytes, and back.
//
// Using a function with Run, Spawn or Call instantiates a variable template, whose constructor
// registers it before main. Every process runs the same executable, and so has the same entries.

#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <typeinfo>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "covey/codec.h"
#include "covey/options.h"

namespace covey::inline sdk::detail {

// The calling side.

// Each argument is a bool, and then its value unless that is true. Then it is the next dependency.
struct Arguments {
  Writer writer;
  std::vector<const Handle*> dependencies;
};

struct ActorHandle {
  Handle handle;
  int max_call_retries = 0;
};

// The type whose bytes T has.
template <typename T>
struct Encoding : std::type_identity<T> {};
template <typename T>
struct Encoding<View<T>> : std::type_identity<std::vector<T>> {};

template <typename A, typename B>
concept SameEncoding = std::same_as<typename Encoding<A>::type, typename Encoding<B>::type>;

// What an argument stands for.
template <typename T>
struct Referent : std::type_identity<T> {};
template <typename T>
struct Referent<Ref<T>> : std::type_identity<T> {};

template <typename Parameter, typename Given>
void AddArgument(Arguments& arguments, const Given& given) {
  using Value = std::remove_cvref_t<Parameter>;
  static_assert(!std::same_as<Parameter, Value&>,
                "covey: a parameter cannot be a non-const reference, since the caller would never "
                "see the change");
  if constexpr (SameEncoding<Given, Value>) {
    arguments.writer.Write(false);
    arguments.writer.WriteMember(given);
  } else if constexpr (SameEncoding<typename Referent<Given>::type, Value>) {
    arguments.writer.Write(true);
    arguments.dependencies.push_back(&given.handle());
  } else if constexpr (std::convertible_to<const Given&, Value> ||
                       (std::same_as<Value, std::string> &&
                        std::constructible_from<Value, const Given&>)) {
    arguments.writer.Write(false);
    arguments.writer.Write(static_cast<Value>(given));
  } else {
    static_assert(
        kFalseFor<Given>,
        "covey: an argument does not fit its parameter. Pass a value that converts to the "
        "parameter's type, or a Ref to exactly that type");
  }
}

// The running side.

// One run of one call.
class Invocation {
 public:
  virtual Reader& NextArgument() = 0;

  // After the last argument has been read.
  virtual absl::Status CheckArguments() = 0;

  // A constructor sets it, and a method runs on it.
  virtual std::shared_ptr<void>& actor() = 0;

  // The call has succeeded, unless this fails.
  virtual absl::Status Return(const Writer& result) = 0;

 protected:
  ~Invocation() = default;
};

// What a Ref to the result of a function that returns T is to.
template <typename T>
struct Outcome : std::type_identity<T> {};
template <>
struct Outcome<absl::Status> : std::type_identity<void> {};
template <typename T>
struct Outcome<absl::StatusOr<T>> : std::type_identity<T> {};

template <typename T>
absl::Status Deliver(Invocation& call, const T& result) {
  Writer writer;
  writer.WriteMember(result);
  return call.Return(writer);
}

template <typename T>
absl::Status Deliver(Invocation& call, const absl::StatusOr<T>& result) {
  return result.ok() ? Deliver(call, *result) : result.status();
}

inline absl::Status Deliver(Invocation& call, const absl::Status& result) {
  return result.ok() ? call.Return(Writer()) : result;
}

template <typename Returned, typename Class, typename... Parameters>
struct Signature {
  using Owner = Class;
  using Result = typename Outcome<std::remove_cvref_t<Returned>>::type;

  template <typename... Given>
  static Arguments Encode(const Given&... given) {
    Arguments arguments;
    if constexpr (sizeof...(Given) == sizeof...(Parameters)) {
      (AddArgument<Parameters>(arguments, given), ...);
    } else {
      static_assert(kFalseFor<Signature>,
                    "covey: give one argument for each parameter, even for one with a default");
    }
    return arguments;
  }

  template <typename Body>
  static absl::Status Invoke(Invocation& call, Body body) {
    std::tuple<std::remove_cvref_t<Parameters>...> values{
        call.NextArgument().template Read<std::remove_cvref_t<Parameters>>()...};
    if (absl::Status status = call.CheckArguments(); !status.ok()) return status;
    if constexpr (std::is_void_v<Returned>) {
      std::apply(body, std::move(values));
      return call.Return(Writer());
    } else {
      return Deliver(call, std::apply(body, std::move(values)));
    }
  }
};

template <typename R, typename... Parameters>
Signature<R, void, Parameters...> Deduce(R (*)(Parameters...));
template <typename R, typename C, typename... Parameters>
Signature<R, C, Parameters...> Deduce(R (C::*)(Parameters...));
template <typename R, typename C, typename... Parameters>
Signature<R, C, Parameters...> Deduce(R (C::*)(Parameters...) const);

template <auto kCallee>
using SignatureOf = decltype(Deduce(kCallee));

// The registry.

// A function, a method or a constructor that calls can name.
struct Entry {
  using Invoker = absl::Status(Invocation&);

  // Registers it. `identity` has the same name in every program that has this entry. `spelling`
  // comes from Spell.
  Entry(const std::type_info& identity, const char* spelling, const std::type_info* of_class,
        Invoker* invoker);

  // For people: "Square", "Add", "Counter".
  std::string name;

  // A hash of its identity, and its place among the entries that share that, as the functions of
  // anonymous namespaces can.
  uint64_t key;
  uint16_t twin;

  // Null for a function.
  const std::type_info* actor_class;
  Invoker* invoke;
};

template <auto kCallee>
const char* Spell() {
  return __PRETTY_FUNCTION__;
}
template <typename Class>
const char* Spell() {
  return __PRETTY_FUNCTION__;
}

// The name of a function's symbol leaves out what it returns, and this does not.
template <typename Class, auto kCallee, typename Type = decltype(kCallee)>
struct Identity {};

template <auto kFunction>
absl::Status InvokeFunction(Invocation& call) {
  return SignatureOf<kFunction>::Invoke(call, kFunction);
}

template <typename Class, auto kMethod>
absl::Status InvokeMethod(Invocation& call) {
  Class* const actor = static_cast<Class*>(call.actor().get());
  return SignatureOf<kMethod>::Invoke(call, [actor](auto&&... values) -> decltype(auto) {
    return (actor->*kMethod)(std::forward<decltype(values)>(values)...);
  });
}

template <typename Class, typename... Values>
absl::Status InvokeConstructor(Invocation& call) {
  return Signature<void, Class, Values...>::Invoke(call, [&call](Values&&... values) {
    call.actor() = std::make_shared<Class>(std::move(values)...);
  });
}

template <auto kFunction>
inline const Entry kFunctionEntry(typeid(Identity<void, kFunction>), Spell<kFunction>(), nullptr,
                                  InvokeFunction<kFunction>);

template <typename Class, auto kMethod>
inline const Entry kMethodEntry(typeid(Identity<Class, kMethod>), Spell<kMethod>(), &typeid(Class),
                                InvokeMethod<Class, kMethod>);

template <typename Class, typename... Values>
inline const Entry kConstructorEntry(typeid(Signature<void, Class, Values...>), Spell<Class>(),
                                     &typeid(Class), InvokeConstructor<Class, Values...>);

// A call of a constructor.
struct Construction {
  const Entry& entry;
  Arguments arguments;
};

// What the library does for the templates. A failure to submit is in the handle.

Handle SubmitTask(const Entry& function, const TaskOptions& options, const Arguments& arguments);
Handle SubmitCall(const Entry& method, const ActorHandle& actor, const Arguments& arguments);
ActorHandle CreateActor(const Construction& construction, const ActorOptions& options);
absl::StatusOr<ActorHandle> FindActor(const std::type_info& actor_class, const std::string& name,
                                      const std::string& name_space);
absl::Status KillActor(const Handle& actor, const KillOptions& options);
absl::Status CancelCall(const Handle& result, const CancelOptions& options);

Handle PutValue(const Writer& value);

// Gives a handle by its index.
using Handles = absl::FunctionRef<const Handle&(size_t)>;

// Calls `read` for each value in turn, up to the first that has failed.
absl::Status ReadValues(size_t count, Handles handles, absl::Duration timeout,
                        absl::FunctionRef<void(Reader&)> read);

// Says which are ready: no more than `needed` of them.
absl::StatusOr<std::vector<bool>> WaitForValues(size_t count, Handles handles, size_t needed,
                                                absl::Duration timeout);

// A constructor has no address to learn its parameters from, so they are taken to be of the types
// that were given: with strings for text, and with values for Refs unless it takes the Refs.
template <typename T>
using Owned = std::conditional_t<std::convertible_to<const T&, std::string_view> ||
                                     std::same_as<T, absl::string_view>,
                                 std::string, T>;

template <typename Class, typename... Values, typename... Given>
Construction ConstructFrom(std::type_identity<void(Values...)>, const Given&... given) {
  return {kConstructorEntry<Class, Values...>, Signature<void, Class, Values...>::Encode(given...)};
}

// It borrows from `given`.
template <typename Class, typename... Given>
Construction Construct(const Given&... given) {
  if constexpr (std::is_constructible_v<Class, Owned<Given>...>) {
    return ConstructFrom<Class>(std::type_identity<void(Owned<Given>...)>(), given...);
  } else if constexpr (std::is_constructible_v<Class, Owned<typename Referent<Given>::type>...>) {
    return ConstructFrom<Class>(
        std::type_identity<void(Owned<typename Referent<Given>::type>...)>(), given...);
  } else {
    static_assert(kFalseFor<Class>, "covey: the class has no constructor for these arguments");
  }
}

}  // namespace covey::inline sdk::detail
