# The C++ SDK, for find_package(Covey): one archive, and headers that all lie below covey/.

set(parts covey_sdk sdk_client common_trees common_view common proto)
list(TRANSFORM parts REPLACE ".+" "$<TARGET_OBJECTS:\\0>")
add_library(covey_archive STATIC ${parts})
set_target_properties(covey_archive PROPERTIES OUTPUT_NAME covey EXPORT_NAME covey)
set_target_properties(covey PROPERTIES EXPORT_NAME program)
target_compile_features(covey_archive INTERFACE cxx_std_20)
get_target_property(definitions google_base INTERFACE_COMPILE_DEFINITIONS)
target_compile_definitions(covey_archive INTERFACE ${definitions})
add_dependencies(installable covey_archive)
install(TARGETS covey_archive EXPORT Covey
  DESTINATION lib COMPONENT common INCLUDES DESTINATION include)
install(EXPORT Covey
  NAMESPACE Covey:: FILE CoveyTargets.cmake DESTINATION lib/cmake/Covey COMPONENT common)

set(headers codec covey fields hooks http invoke options ref serve serve_options trial tune wire)
list(TRANSFORM headers REPLACE ".+" "${PROJECT_SOURCE_DIR}/sdk/cpp/covey/\\0.h")
install(FILES ${headers} DESTINATION include/covey COMPONENT common)

# The .proto files are for clients in other languages.
install(DIRECTORY "${PROJECT_BINARY_DIR}/proto/covey/v1" "${PROJECT_SOURCE_DIR}/proto/covey/v1"
  DESTINATION include/covey COMPONENT common
  FILES_MATCHING PATTERN *.pb.h PATTERN *.proto PATTERN *.grpc.pb.h EXCLUDE)

# What a program needs to link with the archive, as Debian's packages.
set(sdk_packages
  libabsl-dev libarchive-dev libboost-context-dev libboost-fiber-dev libjsoncpp-dev
  libprotobuf-dev libre2-dev libspdlog-dev pkgconf)

include(CMakePackageConfigHelpers)
configure_file(sdk/CoveyConfig.cmake.in CoveyConfig.cmake @ONLY)
write_basic_package_version_file(CoveyConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES
  "${CMAKE_CURRENT_BINARY_DIR}/CoveyConfig.cmake"
  "${CMAKE_CURRENT_BINARY_DIR}/CoveyConfigVersion.cmake"
  DESTINATION lib/cmake/Covey COMPONENT common)
