# How everything is compiled and linked.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The Python module is made of the same libraries as the programs. It shares its process with others
# that use Protobuf, so it shows them nothing of its own.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

# NDEBUG stays on under the sanitizers too: it must match the system's Abseil and gRPC. Covey's own
# checks (common/check.h) do not depend on it.
if(COVEY_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1 -DNDEBUG")
  add_compile_options(-fsanitize=${COVEY_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${COVEY_SANITIZE})
else()
  set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
endif()

# For a project that takes Covey in, and has another build type or none.
if(NOT CMAKE_BUILD_TYPE STREQUAL Release)
  add_compile_options(-O2 -DNDEBUG)
endif()

find_program(CCACHE ccache)
if(CCACHE)
  # With a base directory, every checkout and build folder shares one cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER env "CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}" "${CCACHE}")
endif()

find_program(MOLD mold)
if(MOLD)
  add_link_options(-fuse-ld=mold)
endif()

# Each library that is loaded adds to the start-up time of every command.
add_link_options(LINKER:--as-needed)
