covey_library(sdk_client cpp/client DEPENDS common_trees)

# What a C++ program links with, for <covey/covey.h>.
covey_library(covey_sdk cpp/covey DEPENDS sdk_client common_view)
target_include_directories(covey_sdk PUBLIC cpp)
target_compile_features(covey_sdk PUBLIC cxx_std_20)
target_compile_definitions(covey_sdk INTERFACE
  COVEY_PROGRAM="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/covey")
add_library(Covey::covey ALIAS covey_sdk)

# An interpreter cannot load a module that has a sanitizer, so such a build uses the optimised one.
if(COVEY_SANITIZE)
  file(CREATE_LINK ../python "${PROJECT_BINARY_DIR}/python" SYMBOLIC)
else()
  add_subdirectory(python)
endif()

foreach(name calls paths)
  add_executable(bench_${name} EXCLUDE_FROM_ALL ../bench/${name}.cc)
  target_compile_options(bench_${name} PRIVATE ${COVEY_WARNINGS})
  target_link_libraries(bench_${name} PRIVATE covey_sdk)
endforeach()

add_library(bench_heap_meter MODULE EXCLUDE_FROM_ALL ../bench/heap_meter.cc)
set_target_properties(bench_heap_meter PROPERTIES CXX_VISIBILITY_PRESET default)
target_compile_options(bench_heap_meter PRIVATE ${COVEY_WARNINGS})
target_link_libraries(bench_heap_meter PRIVATE mimalloc)
