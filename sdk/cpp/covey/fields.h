// The fields of a plain struct, found by the compiler. Include <covey/covey.h> rather than this.

#pragma once

#include <cstddef>
#include <tuple>
#include <type_traits>
#include <utility>

namespace covey::inline sdk::detail {

inline constexpr size_t kMostFields = 12;

template <size_t>
struct AnyField {
  // It is never called, but Clang wants it defined for a type that is local to one file.
  template <typename T>
  operator T() const {  // NOLINT(google-explicit-constructor): it stands for any field.
    __builtin_unreachable();
  }
};

template <typename T, size_t... kIndexes>
consteval bool TakesFields(std::index_sequence<kIndexes...>) {
  return requires { T{AnyField<kIndexes>()...}; };
}

// The most initialisers that T takes, or kMostFields + 1 if that is more.
template <typename T, size_t kCount = kMostFields + 1>
consteval size_t CountFields() {
  if constexpr (kCount == 0 || TakesFields<T>(std::make_index_sequence<kCount>())) {
    return kCount;
  } else {
    return CountFields<T, kCount - 1>();
  }
}

template <typename T>
auto TieFields(const T& value) {
  constexpr size_t kCount = CountFields<T>();
  static_assert(kCount <= kMostFields, "covey: a struct with over 12 fields needs a covey::Codec");
  if constexpr (kCount == 1) {
    const auto& [a] = value;
    return std::tie(a);
  } else if constexpr (kCount == 2) {
    const auto& [a, b] = value;
    return std::tie(a, b);
  } else if constexpr (kCount == 3) {
    const auto& [a, b, c] = value;
    return std::tie(a, b, c);
  } else if constexpr (kCount == 4) {
    const auto& [a, b, c, d] = value;
    return std::tie(a, b, c, d);
  } else if constexpr (kCount == 5) {
    const auto& [a, b, c, d, e] = value;
    return std::tie(a, b, c, d, e);
  } else if constexpr (kCount == 6) {
    const auto& [a, b, c, d, e, f] = value;
    return std::tie(a, b, c, d, e, f);
  } else if constexpr (kCount == 7) {
    const auto& [a, b, c, d, e, f, g] = value;
    return std::tie(a, b, c, d, e, f, g);
  } else if constexpr (kCount == 8) {
    const auto& [a, b, c, d, e, f, g, h] = value;
    return std::tie(a, b, c, d, e, f, g, h);
  } else if constexpr (kCount == 9) {
    const auto& [a, b, c, d, e, f, g, h, i] = value;
    return std::tie(a, b, c, d, e, f, g, h, i);
  } else if constexpr (kCount == 10) {
    const auto& [a, b, c, d, e, f, g, h, i, j] = value;
    return std::tie(a, b, c, d, e, f, g, h, i, j);
  } else if constexpr (kCount == 11) {
    const auto& [a, b, c, d, e, f, g, h, i, j, k] = value;
    return std::tie(a, b, c, d, e, f, g, h, i, j, k);
  } else if constexpr (kCount == 12) {
    const auto& [a, b, c, d, e, f, g, h, i, j, k, l] = value;
    return std::tie(a, b, c, d, e, f, g, h, i, j, k, l);
  } else {
    static_assert(std::is_empty_v<T>, "covey: this struct needs a covey::Codec");
    return std::tuple<>();
  }
}

// A tuple of const references.
template <typename T>
using FieldsOf = decltype(TieFields(std::declval<const T&>()));

}  // namespace covey::inline sdk::detail
