# The .deb: the component `common`, and these, which `cmake --install` leaves out.

set(debian COMPONENT debian EXCLUDE_FROM_ALL)
install_python(lib/python3/dist-packages debian EXCLUDE_FROM_ALL)
install_completion(zsh share/zsh/vendor-completions/_covey debian EXCLUDE_FROM_ALL)
install(FILES systemd/covey-head.service systemd/covey-worker.service
  DESTINATION lib/systemd/system ${debian})
# They may come to hold the token.
install(FILES systemd/head.env systemd/worker.env
  DESTINATION /etc/covey PERMISSIONS OWNER_READ OWNER_WRITE ${debian})
install(FILES ../README.md ../CHANGELOG.md DESTINATION share/doc/covey ${debian})
install(DIRECTORY ../docs ../examples
  DESTINATION share/doc/covey ${debian} PATTERN __pycache__ EXCLUDE)

math(EXPR next_minor "${Python_VERSION_MINOR} + 1")
list(JOIN sdk_packages ", " CPACK_DEBIAN_PACKAGE_SUGGESTS)
set(CPACK_DEBIAN_PACKAGE_DEPENDS
  "adduser, python3 (>= 3.${Python_VERSION_MINOR}~), python3 (<< 3.${next_minor}), python3-cloudpickle")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS python3-starlette)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)

set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_INSTALL_CMAKE_PROJECTS
  "${PROJECT_BINARY_DIR};Covey;common;/" "${PROJECT_BINARY_DIR};Covey;debian;/")
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_NAME covey)
set(CPACK_PACKAGE_CONTACT "The Covey project")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "\
It has the covey command, the Python package, the C++ library, and systemd
units for a head and a worker. The suggested packages are for C++ programs.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_COMPRESSION_TYPE xz)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA conffiles postinst postrm prerm)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND "${CMAKE_CURRENT_LIST_DIR}/")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
