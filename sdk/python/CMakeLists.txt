# covey_python leaves the package in BUILD/python/covey: the module, and links to everything else.

find_path(PYBIND11_INCLUDE_DIR pybind11/pybind11.h REQUIRED)

set(package "${PROJECT_BINARY_DIR}/python/covey")

file(GLOB sources CONFIGURE_DEPENDS native/*.cc)
add_library(covey_python MODULE ${sources})
target_include_directories(covey_python SYSTEM PRIVATE
  ${Python_INCLUDE_DIRS} "${PYBIND11_INCLUDE_DIR}")
compile_together(covey_python)
target_compile_options(covey_python PRIVATE ${COVEY_WARNINGS})
# With the standard library first, the linker takes no object from our archives, and with it Boost or
# libarchive, merely for a template that both have instantiated.
target_link_libraries(covey_python PRIVATE stdc++ sdk_client common_view)
target_link_options(covey_python PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map" LINKER:--gc-sections)
set_target_properties(covey_python PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY "${package}"
  PREFIX ""
  OUTPUT_NAME "_native.${Python_SOABI}")

# The links are made anew whenever the set of files changes.
file(GLOB_RECURSE old_links "${package}/*.py" "${package}/*.pyi")
if(old_links)
  file(REMOVE ${old_links})
endif()
file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/covey"
  covey/*.py covey/*.pyi covey/py.typed)
foreach(file IN LISTS files)
  get_filename_component(folder "${package}/${file}" DIRECTORY)
  file(MAKE_DIRECTORY "${folder}")
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/covey/${file}" "${package}/${file}" SYMBOLIC)
endforeach()

# Otherwise the first driver, and then its template, would each spend 0.1 s compiling the package.
list(TRANSFORM files PREPEND covey/)
add_custom_command(
  OUTPUT bytecode.stamp
  COMMAND "${Python_EXECUTABLE}" -I -m compileall -q "${package}"
  COMMAND "${CMAKE_COMMAND}" -E touch bytecode.stamp
  DEPENDS ${files}
  VERBATIM)
target_sources(covey_python PRIVATE bytecode.stamp)
