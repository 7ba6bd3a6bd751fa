#pragma once

#include <cstddef>
#include <cstdint>

// What each fuzzer defines. It crashes if a property does not hold for this input, and returns 0.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);
