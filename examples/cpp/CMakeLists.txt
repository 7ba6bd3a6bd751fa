# A project of its own, for an installed Covey:
#
#   cmake -S examples/cpp -B /tmp/examples -D CMAKE_PREFIX_PATH=PREFIX
#   cmake --build /tmp/examples

cmake_minimum_required(VERSION 3.25)
project(Examples LANGUAGES CXX)

find_package(Covey REQUIRED)

foreach(name map_reduce parameter_server serve_model tune_line)
  add_executable(${name} ${name}.cc)
  target_link_libraries(${name} PRIVATE Covey::covey)
endforeach()
