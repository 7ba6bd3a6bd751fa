covey_library(cli_files files DEPENDS head_providers head_spec yaml-cpp)
covey_library(cli_snapshot snapshot DEPENDS common)
covey_library(cli_view view DEPENDS common_sheet)
covey_library(cli_client client DEPENDS common_rpc proto_grpc)
covey_library(cli_web web DEPENDS common_tunnel)
covey_library(cli_commands commands DEPENDS
  cli_client cli_files cli_snapshot cli_view cli_web head_rpc worker CLI11::CLI11)

add_executable(covey main.cc)
target_compile_options(covey PRIVATE ${COVEY_WARNINGS})
target_link_libraries(covey PRIVATE cli_commands)
# A worker makes and frees some thirty small things for each call that it routes.
if(NOT COVEY_SANITIZE)
  target_link_libraries(covey PRIVATE mimalloc)
endif()
