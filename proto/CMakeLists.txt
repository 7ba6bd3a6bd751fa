# Messages and gRPC stubs are separate libraries, so that most code never includes gRPC.

file(GLOB_RECURSE protos CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.proto)
set(services
  covey/v1/access.proto
  covey/v1/actors.proto covey/v1/cluster.proto covey/v1/experiments.proto covey/v1/serve.proto
  covey/internal/link_service.proto covey/internal/peer_service.proto
  grpc/health/v1/health.proto)

function(generate sources_variable suffix)
  cmake_parse_arguments(ARG "" "" "PROTOS;OPTIONS" ${ARGN})
  foreach(proto IN LISTS ARG_PROTOS)
    string(REGEX REPLACE "\\.proto$" "${suffix}" stem "${CMAKE_CURRENT_BINARY_DIR}/${proto}")
    add_custom_command(
      OUTPUT "${stem}.cc" "${stem}.h"
      COMMAND "${PROTOC}" ${ARG_OPTIONS} "${proto}"
      DEPENDS "${proto}"
      WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
      VERBATIM)
    list(APPEND sources "${stem}.cc")
  endforeach()
  set(${sources_variable} ${sources} PARENT_SCOPE)
endfunction()

generate(message_sources .pb PROTOS ${protos} OPTIONS "--cpp_out=${CMAKE_CURRENT_BINARY_DIR}")
add_library(proto STATIC ${message_sources})
target_include_directories(proto SYSTEM PUBLIC "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(proto PUBLIC google_base)
if(COVEY_SANITIZE MATCHES thread)
  target_compile_options(proto PUBLIC "SHELL:-include ${CMAKE_CURRENT_SOURCE_DIR}/tsan_layout.h")
endif()

generate(stub_sources .grpc.pb PROTOS ${services}
  OPTIONS "--grpc_out=${CMAKE_CURRENT_BINARY_DIR}" "--plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN}")
add_library(proto_grpc STATIC ${stub_sources})
target_link_libraries(proto_grpc PUBLIC proto google_grpc)

# For the linter.
add_custom_target(proto_headers DEPENDS ${message_sources} ${stub_sources})
