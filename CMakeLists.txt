cmake_minimum_required(VERSION 3.25)
project(Covey VERSION 0.1.0 LANGUAGES C CXX
  DESCRIPTION "Parameter sweeps, tasks, actors and model servers, on one machine or a cluster")

option(COVEY_BUILD_TESTS "Define the test targets" ${PROJECT_IS_TOP_LEVEL})
option(COVEY_UNITY "Compile the files of a folder together, which halves the time to build or lint" ON)
set(COVEY_SANITIZE "" CACHE STRING "A value for -fsanitize=, such as address,undefined")

include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

add_subdirectory(proto)
add_subdirectory(common)
add_subdirectory(head)
add_subdirectory(worker)
add_subdirectory(cli)
add_subdirectory(sdk)

if(PROJECT_IS_TOP_LEVEL AND NOT COVEY_SANITIZE)
  add_subdirectory(packaging)
endif()

if(COVEY_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests EXCLUDE_FROM_ALL)
endif()
