# The libraries that Covey uses. scripts/packages.txt names their Debian packages.

file(STRINGS "${PROJECT_SOURCE_DIR}/scripts/packages.txt" build_packages REGEX "^build ")
list(TRANSFORM build_packages REPLACE "^build +([^ |]+).*" "\\1")

# pip shows this only if the build fails, and its user may have no checkout.
if(SKBUILD)
  list(JOIN build_packages " " names)
  message(NOTICE "If something is not found below, then on Debian: apt install ${names}")
endif()

find_package(PkgConfig REQUIRED)

# pip may run in a conda environment that has its own protoc, OpenSSL and more. They must not be
# mixed with the libraries beside gRPC.
if(SKBUILD)
  pkg_get_variable(grpc_prefix grpc++ prefix)
  list(PREPEND CMAKE_PREFIX_PATH ${grpc_prefix})
endif()

find_package(Threads REQUIRED)
find_package(CLI11 REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(LibArchive REQUIRED)
find_package(mimalloc REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(spdlog REQUIRED)
find_package(yaml-cpp REQUIRED)
find_package(ZLIB REQUIRED)
pkg_check_modules(JSONCPP REQUIRED IMPORTED_TARGET jsoncpp)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
find_program(PROTOC protoc REQUIRED)
find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)

# The system's, unless pip or the user names another: the first on PATH may not see its packages.
find_program(Python_EXECUTABLE python3 HINTS /usr/bin REQUIRED)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

# Static, so that the linker can route Boost's stack switches through common/fiber_sanitizers.cc.
set(Boost_USE_STATIC_LIBS ON)
find_package(Boost 1.74 REQUIRED COMPONENTS fiber context)

# gRPC and what it is built on come as some 60 shared libraries, and loading them is a third of the
# time of a short command. So they are linked statically where the system has them that way: all or
# none, since two copies of one would clash. tests/tsan.supp needs them shared.
find_library(GRPC_ARCHIVE libgrpc.a)
if(GRPC_ARCHIVE AND NOT COVEY_SANITIZE)
  set(static_pattern "^(absl_|address_sorting|gpr|grpc|protobuf|re2|upb)")
else()
  set(static_pattern "^$")
endif()

# import_modules(TARGET MODULES pkg-config-module... [LIBRARIES name...])
function(import_modules target)
  cmake_parse_arguments(ARG "" "" "MODULES;LIBRARIES" ${ARGN})
  pkg_check_modules(${target} REQUIRED ${ARG_MODULES})
  set(names ${ARG_LIBRARIES} ${${target}_STATIC_LIBRARIES})
  list(REMOVE_DUPLICATES names)
  list(TRANSFORM names PREPEND -l OUTPUT_VARIABLE shared)
  list(TRANSFORM names REPLACE ".+" ":lib\\0.a" REGEX "${static_pattern}")
  list(TRANSFORM names PREPEND -l)
  list(JOIN names "$<COMMA>" group)
  list(JOIN shared "$<COMMA>" shared_group)
  # The archives are not position-independent, so the Python module takes the shared libraries.
  set(group "$<IF:$<STREQUAL:$<TARGET_PROPERTY:TYPE>,MODULE_LIBRARY>,${shared_group},${group}>")
  add_library(${target} INTERFACE)
  target_include_directories(${target} SYSTEM INTERFACE ${${target}_INCLUDE_DIRS})
  target_link_directories(${target} INTERFACE ${${target}_LIBRARY_DIRS})
  target_link_libraries(${target} INTERFACE "-Wl,--start-group,${group},--end-group")
endfunction()

set(google_base_modules
  protobuf re2 absl_btree absl_flat_hash_map absl_random_random absl_statusor absl_str_format
  absl_synchronization absl_time)
import_modules(google_base MODULES ${google_base_modules})
# Otherwise the order of a map depends on the processor's clock, and no simulation could be replayed.
target_compile_definitions(google_base INTERFACE GOOGLE_PROTOBUF_NO_RDTSC)
import_modules(google_grpc MODULES grpc++ protobuf LIBRARIES grpc++_reflection)
