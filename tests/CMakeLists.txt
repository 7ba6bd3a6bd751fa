find_package(GTest REQUIRED)

# Builds every test program. The default target builds none.
add_custom_target(tests)

covey_library(test_support support DEPENDS common GTest::gmock)

covey_test(common_test unit/common DEPENDS common)
covey_test(cluster_test unit/cluster DEPENDS head_cluster)
covey_test(objects_test unit/objects DEPENDS head_objects)
covey_test(deadlock_test unit/deadlock DEPENDS head_deadlock)
covey_test(spec_test unit/spec DEPENDS head_spec)
covey_test(store_test unit/store DEPENDS head_store)
target_compile_definitions(store_test PRIVATE COVEY_SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}/samples")
covey_test(output_test unit/output DEPENDS worker_output)
covey_test(process_test unit/process DEPENDS sdk_client worker_process)
covey_test(client_test unit/client DEPENDS sdk_client worker_session)
covey_test(blobs_test unit/blobs DEPENDS worker_store)
covey_test(peers_test unit/peers DEPENDS worker_link)
covey_test(files_test unit/files DEPENDS cli_files)
covey_test(snapshot_test unit/snapshot DEPENDS cli_snapshot)
covey_test(view_test unit/view DEPENDS cli_view)
covey_test(sim_test sim DEPENDS head_core worker_runtime)
covey_test(sdk_test unit/sdk DEPENDS covey_sdk)

# sdk_program(NAME SOURCE...): a program that uses the C++ SDK, for the end-to-end tests to run.
function(sdk_program name)
  add_executable(${name} ${ARGN})
  target_compile_options(${name} PRIVATE ${COVEY_WARNINGS} -O0)
  target_link_libraries(${name} PRIVATE covey_sdk)
  add_dependencies(tests ${name})
endfunction()

sdk_program(map_reduce ../examples/cpp/map_reduce.cc)
sdk_program(parameter_server ../examples/cpp/parameter_server.cc)
sdk_program(driver e2e/programs/driver.cc)
sdk_program(family e2e/programs/family.cc)
sdk_program(scenarios e2e/programs/scenarios.cc e2e/programs/namesake.cc)
target_link_libraries(scenarios PRIVATE GTest::gmock)
