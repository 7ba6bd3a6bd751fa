option(COVEY_FUZZ "Define only the fuzzers, for Clang's libFuzzer" OFF)
if(COVEY_FUZZ)
  add_subdirectory(fuzz)
  return()
endif()

find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

# Builds every test program. The default target builds none.
add_custom_target(tests)

covey_library(test_support support DEPENDS common GTest::gmock)
covey_library(sim sim DEPENDS head_core worker_runtime)
target_compile_options(sim PRIVATE -O1)

covey_test(common_test unit/common DEPENDS common)
covey_test(cluster_test unit/cluster DEPENDS head_cluster)
covey_test(head_runtime_test unit/head_runtime DEPENDS head_core)
covey_test(scaling_test unit/scaling DEPENDS head_serve)
covey_test(serve_test unit/serve DEPENDS head_core head_store)
target_sources(serve_test PRIVATE unit/head_runtime/stage.cc)
target_compile_definitions(serve_test PRIVATE COVEY_SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}/samples")
covey_test(objects_test unit/objects DEPENDS head_objects)
covey_test(deadlock_test unit/deadlock DEPENDS head_deadlock)
covey_test(optimize_test unit/optimize DEPENDS head_optimize)
covey_test(gaussian_test unit/gaussian DEPENDS head_gaussian)
covey_test(spec_test unit/spec DEPENDS head_spec)
covey_test(schedule_test unit/schedule DEPENDS head_schedule head_spec)
covey_test(store_test unit/store DEPENDS head_store)
target_compile_definitions(store_test PRIVATE COVEY_SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}/samples")
covey_test(output_test unit/output DEPENDS worker_output)
covey_test(worker_runtime_test unit/worker_runtime DEPENDS worker_runtime)
covey_test(process_test unit/process DEPENDS sdk_client worker_process)
covey_test(client_test unit/client DEPENDS sdk_client worker_session)
covey_test(blobs_test unit/blobs DEPENDS worker_store)
covey_test(peers_test unit/peers DEPENDS worker_link)
covey_test(http_test unit/http DEPENDS common_http)
covey_test(web_test unit/web DEPENDS head_web)
target_compile_definitions(web_test PRIVATE COVEY_SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}/samples")
covey_test(files_test unit/files DEPENDS cli_files)
covey_test(providers_test unit/providers DEPENDS cli_files)
covey_test(snapshot_test unit/snapshot DEPENDS cli_snapshot)
covey_test(view_test unit/view DEPENDS cli_view)
covey_test(sim_test sim/stories DEPENDS sim)
covey_test(sdk_test unit/sdk DEPENDS covey_sdk)
covey_test(properties_test properties DEPENDS head_cluster head_spec rapidcheck)

add_subdirectory(fuzz)

# The seeded simulator. Its time goes into the cores and the heap, which are optimised.
file(GLOB seed_sources CONFIGURE_DEPENDS sim/seeds/*.cc)
add_executable(simulate ${seed_sources})
compile_together(simulate)
target_compile_options(simulate PRIVATE ${COVEY_WARNINGS} -O0)
target_link_libraries(simulate PRIVATE sim)
if(COVEY_SANITIZE)
  target_compile_definitions(simulate PRIVATE COVEY_SANITIZED)
  add_test(NAME simulate COMMAND simulate 1 30)
else()
  # Abseil seeds its hashes with the address of a variable.
  target_link_options(simulate PRIVATE -no-pie)
  add_test(NAME simulate COMMAND simulate 1 300)
endif()
set_source_files_properties(sim/seeds/fixed_memory.cc
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -O2)
set_tests_properties(simulate PROPERTIES TIMEOUT 300)
add_dependencies(tests simulate)

# sdk_program(NAME SOURCE...): a program that uses the C++ SDK, for the end-to-end tests to run.
function(sdk_program name)
  add_executable(${name} ${ARGN})
  target_compile_options(${name} PRIVATE ${COVEY_WARNINGS} -O0)
  target_link_libraries(${name} PRIVATE covey_sdk)
  add_dependencies(tests ${name})
endfunction()

sdk_program(map_reduce ../examples/cpp/map_reduce.cc)
sdk_program(parameter_server ../examples/cpp/parameter_server.cc)
sdk_program(tune_line ../examples/cpp/tune_line.cc)
sdk_program(serve_model ../examples/cpp/serve_model.cc)

# The manual's C++ examples, as one program.
find_program(SYSTEM_PYTHON python3 HINTS /usr/bin REQUIRED)
file(GLOB manual CONFIGURE_DEPENDS ../README.md ../docs/*.md)
add_custom_command(
  OUTPUT manual_examples.cc
  COMMAND "${SYSTEM_PYTHON}" "${CMAKE_CURRENT_SOURCE_DIR}/e2e/manual/gather_cpp.py" manual_examples.cc
  DEPENDS ${manual} e2e/manual/gather_cpp.py e2e/manual/pages.py
  VERBATIM)
sdk_program(manual_examples manual_examples.cc)
target_compile_options(manual_examples PRIVATE -Werror=return-type)
# The linter reads those commands, in a folder where this file is never made.
set_target_properties(manual_examples PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

sdk_program(driver e2e/programs/driver.cc)
sdk_program(family e2e/programs/family.cc)
sdk_program(scenarios e2e/programs/scenarios.cc e2e/programs/namesake.cc)
target_link_libraries(scenarios PRIVATE GTest::gmock)
sdk_program(tuning e2e/programs/tuning.cc)
target_link_libraries(tuning PRIVATE GTest::gmock)
sdk_program(serving e2e/programs/serving.cc)
target_link_libraries(serving PRIVATE GTest::gtest)
