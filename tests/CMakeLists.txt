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
covey_test(blobs_test unit/blobs DEPENDS worker_store)
covey_test(peers_test unit/peers DEPENDS worker_link)
covey_test(files_test unit/files DEPENDS cli_files)
covey_test(snapshot_test unit/snapshot DEPENDS cli_snapshot)
covey_test(view_test unit/view DEPENDS cli_view)
covey_test(sim_test sim DEPENDS head_core worker_runtime)
