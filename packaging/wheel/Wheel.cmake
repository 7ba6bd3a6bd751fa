# The wheel. pip puts its parts below one prefix, whatever the layout of Python's packages there:
#
#   bin/covey                  the program itself, with no wrapper
#   libexec/covey/             the libraries that it loads; `pip install --target` would drop lib/
#   PACKAGES/covey/            the Python package
#   PACKAGES/covey.libs/       the libraries that its module loads

set(notices "${SKBUILD_METADATA_DIR}/licenses")

install(TARGETS covey DESTINATION "${SKBUILD_SCRIPTS_DIR}")
install_python("${SKBUILD_PLATLIB_DIR}" common)
install_notices("${notices}")

find_program(PATCHELF patchelf REQUIRED)
install(CODE "
  set(PATCHELF \"${PATCHELF}\")
  set(notices \"${notices}\")
  include(\"${CMAKE_CURRENT_LIST_DIR}/Bundle.cmake\")
  bundle(\"${SKBUILD_SCRIPTS_DIR}/covey\" \"${SKBUILD_DATA_DIR}/libexec/covey\" ../libexec/covey)
  bundle(\"${SKBUILD_PLATLIB_DIR}/covey/$<TARGET_FILE_NAME:covey_python>\"
    \"${SKBUILD_PLATLIB_DIR}/covey.libs\" ../covey.libs)
  copy_cited_licenses()")
