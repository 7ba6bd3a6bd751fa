# What is installed, and where. This file has what is common to `cmake --install`, the .deb and the
# wheel. No installed file names its prefix, so a prefix can be moved.

# All that must be built before installing.
add_custom_target(installable ALL DEPENDS bash.completion fish.completion zsh.completion)
add_dependencies(installable covey covey_python)

foreach(shell bash fish zsh)
  add_custom_command(OUTPUT ${shell}.completion
    COMMAND covey completion ${shell} > ${shell}.completion
    DEPENDS covey)
endforeach()

# install_completion(SHELL FILE COMPONENT)
function(install_completion shell file component)
  cmake_path(GET file PARENT_PATH folder)
  cmake_path(GET file FILENAME name)
  install(FILES "${CMAKE_CURRENT_BINARY_DIR}/${shell}.completion"
    DESTINATION "${folder}" RENAME "${name}" COMPONENT ${component} ${ARGN})
endfunction()

# install_python(FOLDER COMPONENT)
function(install_python folder component)
  install(DIRECTORY "${PROJECT_SOURCE_DIR}/sdk/python/covey"
    DESTINATION "${folder}" COMPONENT ${component} ${ARGN}
    FILES_MATCHING REGEX "\\.pyi?$|/py\\.typed$" PATTERN __pycache__ EXCLUDE)
  install(TARGETS covey_python DESTINATION "${folder}/covey" COMPONENT ${component} ${ARGN})
endfunction()

# The licences of the libraries that are compiled in, as Debian has them. The dashboard's files
# carry their own.
function(install_notices folder)
  list(FILTER build_packages INCLUDE REGEX "^(lib|pybind)")
  foreach(package IN LISTS build_packages)
    string(REGEX REPLACE "-dev$" ".txt" name "${package}")
    install(FILES "/usr/share/doc/${package}/copyright"
      DESTINATION "${folder}" RENAME "${name}" COMPONENT common OPTIONAL)
  endforeach()
endfunction()

if(SKBUILD)
  include(wheel/Wheel.cmake)
  return()
endif()

install(TARGETS covey EXPORT Covey DESTINATION bin COMPONENT common)
install_completion(bash share/bash-completion/completions/covey common)
install_completion(fish share/fish/vendor_completions.d/covey.fish common)
install(FILES "${PROJECT_SOURCE_DIR}/LICENSE"
  DESTINATION share/doc/covey RENAME copyright COMPONENT common)
install_notices(share/doc/covey/licenses)
include(sdk/Sdk.cmake)

# Debian has other places for these two, so its package leaves out the component `local`.
cmake_path(GET Python_SITEARCH FILENAME packages)
install_python("lib/python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}/${packages}" local)
install_completion(zsh share/zsh/site-functions/_covey local)

include(debian/Debian.cmake)
