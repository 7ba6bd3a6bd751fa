# Each source folder is one library, and its DEPENDS are the layering.

set(COVEY_WARNINGS -Wall -Wextra -Wshadow -Wno-missing-field-initializers)

function(compile_together target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${COVEY_UNITY}
    UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE(bugprone-suspicious-include)")
endfunction()

# covey_library(NAME FOLDER [DEPENDS target...]): the .cc files directly in FOLDER.
function(covey_library name folder)
  cmake_parse_arguments(ARG "" "" "DEPENDS" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS "${folder}/*.cc")
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC "${PROJECT_SOURCE_DIR}")
  target_compile_options(${name} PRIVATE ${COVEY_WARNINGS})
  compile_together(${name})
  target_link_libraries(${name} PUBLIC ${ARG_DEPENDS})
endfunction()

# covey_test(NAME FOLDER [DEPENDS target...]): one GoogleTest program from the .cc files in FOLDER.
function(covey_test name folder)
  cmake_parse_arguments(ARG "" "" "DEPENDS" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS "${folder}/*.cc")
  add_executable(${name} ${sources})
  # Unoptimised, tests compile in half the time; the code under test is still optimised.
  target_compile_options(${name} PRIVATE ${COVEY_WARNINGS} -O0)
  compile_together(${name})
  target_link_libraries(${name} PRIVATE ${ARG_DEPENDS} test_support GTest::gmock_main)
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES TIMEOUT 300)
  add_dependencies(tests ${name})
endfunction()
