# Runs as the wheel is installed, with PATCHELF and the folder `notices` set.

cmake_policy(VERSION 3.25)

# Every Linux has these, and a process must not hold two copies of them.
set(system_libraries "^(ld-linux.*|lib(c|dl|gcc_s|m|pthread|rt|stdc\\+\\+|z))\\.so")

function(patch)
  execute_process(COMMAND "${PATCHELF}" ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

function(copy_notice library)
  cmake_path(GET library FILENAME name)
  execute_process(COMMAND dpkg-query --search "*-linux-*/${name}" OUTPUT_VARIABLE owner ERROR_QUIET)
  if(owner MATCHES "^([^:]+):")
    file(MAKE_DIRECTORY "${notices}")
    file(COPY_FILE "/usr/share/doc/${CMAKE_MATCH_1}/copyright" "${notices}/${CMAKE_MATCH_1}.txt")
  endif()
endfunction()

# Copies the libraries that `binary` loads to `folder`, which it will find at `relative_folder`.
#
# The loader takes any library of the right name that the process already has, or that is on
# LD_LIBRARY_PATH, such as PyArrow's Protobuf. So each copy is named after its content.
function(bundle binary folder relative_folder)
  file(GET_RUNTIME_DEPENDENCIES LIBRARIES "${binary}"
    RESOLVED_DEPENDENCIES_VAR libraries PRE_EXCLUDE_REGEXES "${system_libraries}")
  file(MAKE_DIRECTORY "${folder}")
  foreach(library IN LISTS libraries)
    cmake_path(GET library FILENAME name)
    file(SHA256 "${library}" hash)
    string(SUBSTRING ${hash} 0 8 hash)
    string(REPLACE ".so" "-covey-${hash}.so" own_name ${name})
    file(COPY_FILE "${library}" "${folder}/${own_name}")
    patch(--set-soname ${own_name} "${folder}/${own_name}")
    patch(--set-rpath $ORIGIN "${folder}/${own_name}")
    copy_notice("${library}")
    list(APPEND copies "${folder}/${own_name}")
    list(APPEND renamings --replace-needed ${name} ${own_name})
  endforeach()
  patch(${renamings} "${binary}" ${copies})
  patch(--set-rpath $ORIGIN/${relative_folder} "${binary}")
endfunction()

# Debian's notices leave out the texts that every Debian host has.
function(copy_cited_licenses)
  file(GLOB files "${notices}/*.txt")
  foreach(file IN LISTS files)
    file(READ "${file}" text)
    string(REGEX MATCHALL "/usr/share/common-licenses/[A-Za-z0-9.-]*[A-Za-z0-9]" cited "${text}")
    foreach(license IN LISTS cited)
      if(EXISTS "${license}")
        file(COPY "${license}" DESTINATION "${notices}/common-licenses" FOLLOW_SYMLINK_CHAIN)
      endif()
    endforeach()
  endforeach()
endfunction()
