// How values become bytes and back. Include <covey/covey.h> rather than this.
//
// These need nothing more: numbers, enums, std::string, vectors, maps, sets, optionals, pairs,
// tuples, std::array, Protobuf messages, plain structs of up to 12 such fields, Ref, Actor, View
// and serve::Handle. For another type, specialise Codec before its first use. It must write at
// least one byte.
//
//   template <>
//   struct covey::Codec<Image> {
//     static void Write(Writer& writer, const Image& image) {
//       writer.Write(image.width());
//       writer.WriteMember(image.pixels());
//     }
//     static Image Read(Reader& reader) {
//       const int width = reader.Read<int>();
//       return Image(width, reader.Read<std::vector<float>>());
//     }
//   };

#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <climits>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#include "covey/fields.h"
#include "covey/ref.h"
#include "covey/wire.h"

namespace covey::inline sdk {

// A base for the Codec of a class that holds no pointer and is valid whatever its bytes are.
template <typename T>
struct BytewiseCodec {
  static_assert(std::is_trivially_copyable_v<T>, "covey: this type cannot be copied as bytes");

  static void Write(Writer& writer, const T& value) {
    detail::Wire::WriteBytes(writer, &value, sizeof(T));
  }
  static T Read(Reader& reader) {
    std::array<char, sizeof(T)> bytes;
    detail::Wire::ReadBytes(reader, bytes.data(), bytes.size());
    return std::bit_cast<T>(bytes);
  }
};

namespace detail {

template <typename T>
concept Bytewise = std::derived_from<Codec<T>, BytewiseCodec<T>>;

template <typename T>
concept Message = requires(T message, std::string text) {
  message.SerializeToString(&text);
  message.ParseFromArray(text.data(), 0);
};

template <typename T>
concept Set = requires(T set, typename T::value_type element) {
  typename T::key_type;
  set.insert(set.end(), std::move(element));
};

template <typename T>
concept Map = Set<T> && requires { typename T::mapped_type; };

template <typename T>
inline constexpr bool kFalseFor = false;

template <typename T>
struct NoCodec {
  static_assert(
      kFalseFor<T>,
      "covey: values of this type cannot be sent to another process. Use a type that owns "
      "its data, such as std::string or std::vector, or specialise covey::Codec for it");
};

template <typename T>
struct MessageCodec {
  static void Write(Writer& writer, const T& message) {
    std::string bytes;
    if (!message.SerializeToString(&bytes)) writer.Fail("a Protobuf message is over 2 GiB");
    writer.Write(bytes);
  }
  static T Read(Reader& reader) {
    const absl::string_view bytes = Wire::ReadArray(reader, 1);
    T message;
    if (bytes.size() > INT_MAX ||
        !message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
      reader.Fail("a Protobuf message does not parse");
    }
    return message;
  }
};

template <typename T, typename Element>
struct SequenceCodec {
  static void Write(Writer& writer, const T& elements) {
    Wire::WriteCount(writer, elements.size());
    for (const auto& element : elements) {
      if constexpr (Map<T>) {
        writer.WriteMember(element.first);
        writer.WriteMember(element.second);
      } else {
        writer.WriteMember<Element>(element);
      }
    }
  }
  static T Read(Reader& reader) {
    T elements;
    for (size_t left = Wire::ReadCount(reader); left > 0 && reader.ok(); --left) {
      elements.insert(elements.end(), reader.Read<Element>());
    }
    return elements;
  }
};

// For T, which is made of `Parts` and can be built from them in braces.
template <typename T, typename... Parts>
struct PartsCodec {
  static void Write(Writer& writer, const T& value) {
    const auto write = [&](const auto&... parts) { (writer.WriteMember(parts), ...); };
    if constexpr (sizeof...(Parts) == 0) {
      writer.Write(false);
    } else if constexpr (std::is_aggregate_v<T>) {
      std::apply(write, TieFields(value));
    } else {
      std::apply(write, value);
    }
  }
  static T Read(Reader& reader) {
    if constexpr (sizeof...(Parts) == 0) reader.Read<bool>();
    return T{reader.Read<std::remove_const_t<Parts>>()...};
  }
};

template <typename T, typename... Fields>
auto ChooseForStruct(std::type_identity<std::tuple<const Fields&...>>) {
  if constexpr (!std::is_trivially_copyable_v<T>) {
    return PartsCodec<T, Fields...>();
  } else {
    return std::conditional_t<(Bytewise<Fields> && ...), BytewiseCodec<T>,
                              PartsCodec<T, Fields...>>();
  }
}

template <typename T>
auto ChooseCodec() {
  if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
    return BytewiseCodec<T>();
  } else if constexpr (Message<T>) {
    return MessageCodec<T>();
  } else if constexpr (Map<T>) {
    return SequenceCodec<T, std::pair<typename T::key_type, typename T::mapped_type>>();
  } else if constexpr (Set<T>) {
    return SequenceCodec<T, typename T::value_type>();
  } else if constexpr (std::is_aggregate_v<T> && std::is_class_v<T>) {
    return ChooseForStruct<T>(std::type_identity<FieldsOf<T>>());
  } else {
    return NoCodec<T>();
  }
}

template <typename T, size_t kSize>
struct ArrayCodec {
  static void Write(Writer& writer, const std::array<T, kSize>& elements) {
    for (const T& element : elements) writer.WriteMember(element);
  }
  static std::array<T, kSize> Read(Reader& reader) {
    std::array<T, kSize> elements{};
    for (T& element : elements) element = reader.Read<T>();
    return elements;
  }
};

// Nothing unless `bytes` are aligned as an array of T is.
template <typename T>
std::optional<std::span<const T>> InPlace(absl::string_view bytes) {
  if (reinterpret_cast<uintptr_t>(bytes.data()) % alignof(T) != 0) return std::nullopt;
  return std::span(reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T));
}

template <typename T>
std::vector<T> CopyOut(absl::string_view bytes) {
  if (const auto elements = InPlace<T>(bytes)) return {elements->begin(), elements->end()};
  std::vector<T> elements(bytes.size() / sizeof(T));
  std::copy(bytes.begin(), bytes.end(), reinterpret_cast<char*>(elements.data()));
  return elements;
}

}  // namespace detail

template <typename T>
struct Codec : decltype(detail::ChooseCodec<T>()) {};

template <>
struct Codec<bool> {
  static void Write(Writer& writer, bool value) { writer.Write<uint8_t>(value); }
  static bool Read(Reader& reader) {
    const auto byte = reader.Read<uint8_t>();
    if (byte > 1) reader.Fail("a bool is neither true nor false");
    return byte == 1;
  }
};

template <>
struct Codec<std::string> {
  static void Write(Writer& writer, const std::string& text) {
    detail::Wire::WriteArray(writer, text.data(), text.size());
  }
  static std::string Read(Reader& reader) {
    return std::string(detail::Wire::ReadArray(reader, 1));
  }
};

template <typename T>
struct Codec<std::vector<T>> {
  static void Write(Writer& writer, const std::vector<T>& elements) {
    if constexpr (detail::Bytewise<T>) {
      detail::Wire::WriteArray(writer, elements.data(), elements.size() * sizeof(T));
    } else {
      detail::SequenceCodec<std::vector<T>, T>::Write(writer, elements);
    }
  }
  static std::vector<T> Read(Reader& reader) {
    if constexpr (detail::Bytewise<T>) {
      return detail::CopyOut<T>(detail::Wire::ReadArray(reader, sizeof(T)));
    } else {
      return detail::SequenceCodec<std::vector<T>, T>::Read(reader);
    }
  }
};

template <typename T, size_t kSize>
struct Codec<std::array<T, kSize>>
    : std::conditional_t<detail::Bytewise<T>, BytewiseCodec<std::array<T, kSize>>,
                         detail::ArrayCodec<T, kSize>> {};

template <typename T>
struct Codec<std::optional<T>> {
  static void Write(Writer& writer, const std::optional<T>& value) {
    writer.Write(value.has_value());
    if (value) writer.WriteMember(*value);
  }
  static std::optional<T> Read(Reader& reader) {
    if (!reader.Read<bool>()) return std::nullopt;
    return std::optional<T>(std::in_place, reader.Read<T>());
  }
};

template <typename A, typename B>
struct Codec<std::pair<A, B>> : detail::PartsCodec<std::pair<A, B>, A, B> {};

template <typename... Parts>
struct Codec<std::tuple<Parts...>> : detail::PartsCodec<std::tuple<Parts...>, Parts...> {};

template <typename T>
struct Codec<Ref<T>> {
  static void Write(Writer& writer, const Ref<T>& ref) {
    detail::Wire::WriteHandle(writer, ref.handle());
  }
  static Ref<T> Read(Reader& reader) { return Ref<T>(detail::Wire::ReadHandle(reader)); }
};

// A std::vector<T> that is read where it lies, in shared memory, and stays there for as long as any
// copy of the view does. As a parameter it takes a vector, or a Ref to one. T is a number, an enum
// or a plain struct of such.
template <typename T>
class View : public std::span<const T> {
 public:
  View() = default;

  // NOLINTNEXTLINE(google-explicit-constructor): a vector goes wherever a view does.
  View(std::vector<T> elements) : View(std::make_shared<std::vector<T>>(std::move(elements))) {}

  // `keeper` keeps the elements alive.
  View(std::span<const T> elements, std::shared_ptr<const void> keeper)
      : std::span<const T>(elements), keeper_(std::move(keeper)) {}

 private:
  explicit View(const std::shared_ptr<std::vector<T>>& elements) : View(*elements, elements) {}

  std::shared_ptr<const void> keeper_;
};

template <typename T>
struct Codec<View<T>> {
  static_assert(detail::Bytewise<T>, "covey: a View is of numbers, enums or plain structs of them");

  static void Write(Writer& writer, const View<T>& view) {
    detail::Wire::WriteArray(writer, view.data(), view.size_bytes());
  }
  static View<T> Read(Reader& reader) {
    const absl::string_view bytes = detail::Wire::ReadArray(reader, sizeof(T));
    const std::shared_ptr<const void>& keeper = detail::Wire::Keeper(reader);
    const std::optional<std::span<const T>> elements = detail::InPlace<T>(bytes);
    return keeper && elements ? View<T>(*elements, keeper) : View<T>(detail::CopyOut<T>(bytes));
  }
};

}  // namespace covey::inline sdk
