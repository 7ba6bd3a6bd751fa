# With COVEY_FUZZ, which scripts/fuzz sets, each program here is a libFuzzer. Otherwise it is a test
# that replays its corpus.

if(COVEY_FUZZ)
  # What the parsers stand on. Taking these few files, and not their libraries, saves most of the
  # build. The linker drops their unused functions, and with those all need for other files.
  set(messages internal/lease v1/experiment v1/report v1/search v1/space)
  list(TRANSFORM messages REPLACE ".+" "${PROJECT_BINARY_DIR}/proto/covey/\\0.pb.cc")
  set_source_files_properties(${messages} PROPERTIES GENERATED ON COMPILE_OPTIONS -fno-sanitize=all)
  set(base cli/files/draft common/check common/file common/status common/text common/value)
  list(TRANSFORM base REPLACE ".+" "${PROJECT_SOURCE_DIR}/\\0.cc")
  add_library(fuzz_base STATIC ${messages} ${base})
  add_dependencies(fuzz_base proto_headers)
  target_compile_options(fuzz_base PRIVATE -O0 -ffunction-sections)
  target_include_directories(fuzz_base PUBLIC "${PROJECT_SOURCE_DIR}")
  target_include_directories(fuzz_base SYSTEM PUBLIC "${PROJECT_BINARY_DIR}/proto")
  target_link_libraries(fuzz_base PUBLIC google_base PkgConfig::JSONCPP)
  target_link_options(fuzz_base PUBLIC LINKER:--gc-sections)
else()
  add_library(fuzz_replay OBJECT replay.cc)
  target_compile_options(fuzz_replay PRIVATE ${COVEY_WARNINGS} -O0)
  target_include_directories(fuzz_replay PRIVATE "${PROJECT_SOURCE_DIR}")
endif()

# covey_fuzzer(NAME PARSERS glob... DEPENDS target...): the program fuzz_NAME, from NAME.cc. PARSERS
# are the sources whose coverage guides it, and DEPENDS their libraries in an ordinary build.
function(covey_fuzzer name)
  cmake_parse_arguments(ARG "" "" "PARSERS;DEPENDS" ${ARGN})
  set(program fuzz_${name})
  add_executable(${program} ${name}.cc)
  target_compile_options(${program} PRIVATE ${COVEY_WARNINGS})
  if(COVEY_FUZZ)
    list(TRANSFORM ARG_PARSERS PREPEND "${PROJECT_SOURCE_DIR}/")
    file(GLOB parsers CONFIGURE_DEPENDS ${ARG_PARSERS})
    target_sources(${program} PRIVATE ${parsers})
    set_source_files_properties(${parsers} PROPERTIES COMPILE_OPTIONS -fsanitize=fuzzer-no-link)
    target_link_options(${program} PRIVATE -fsanitize=fuzzer)
    target_link_libraries(${program} PRIVATE fuzz_base)
  else()
    target_compile_options(${program} PRIVATE -O0)
    target_link_libraries(${program} PRIVATE fuzz_replay ${ARG_DEPENDS})
    add_test(NAME ${program} COMMAND ${program} "${CMAKE_CURRENT_SOURCE_DIR}/corpus/${name}")
    set_tests_properties(${program} PROPERTIES TIMEOUT 300)
    add_dependencies(tests ${program})
  endif()
endfunction()

covey_fuzzer(templates DEPENDS cli_files PARSERS
  cli/files/go_*.cc head/spec/command_template.cc head/spec/compiled_command.cc
  head/spec/placeholders.cc head/spec/shell_line.cc)
covey_fuzzer(metrics DEPENDS worker_output PARSERS worker/output/*.cc)
covey_fuzzer(frames DEPENDS common PARSERS common/framing.cc common/outbox.cc)
