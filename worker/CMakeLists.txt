# The core, which does no I/O.
covey_library(worker_output output DEPENDS common)
covey_library(worker_core core DEPENDS worker_output)
covey_library(worker_runtime runtime DEPENDS worker_core)

# The shell.
covey_library(worker_process process DEPENDS common_trees ${CMAKE_DL_LIBS})
covey_library(worker_session session DEPENDS common)
covey_library(worker_store store DEPENDS common)
covey_library(worker_link link DEPENDS common_rpc worker_process worker_store)
covey_library(worker . DEPENDS
  worker_runtime worker_process worker_session worker_link common_http)

add_executable(bench_stand_ins EXCLUDE_FROM_ALL ../bench/stand_ins.cc)
target_compile_options(bench_stand_ins PRIVATE ${COVEY_WARNINGS})
target_link_libraries(bench_stand_ins PRIVATE worker_runtime common_rpc)
if(NOT COVEY_SANITIZE)
  target_link_libraries(bench_stand_ins PRIVATE mimalloc)
endif()
