covey_library(common . DEPENDS
  proto Boost::fiber Boost::context LibArchive::LibArchive PkgConfig::JSONCPP spdlog::spdlog
  Threads::Threads)
# The Python module takes only some of its files, and so needs neither Boost nor libarchive.
set_target_properties(common PROPERTIES UNITY_BUILD OFF)
target_compile_definitions(common PUBLIC COVEY_VERSION="${PROJECT_VERSION}")
if(COVEY_SANITIZE)
  target_link_options(common INTERFACE
    LINKER:--wrap=make_fcontext,--wrap=jump_fcontext,--wrap=ontop_fcontext)
endif()

covey_library(common_http http DEPENDS common)
covey_library(common_rpc rpc DEPENDS common proto_grpc OpenSSL::SSL)
covey_library(common_tunnel tunnel DEPENDS common_rpc)
covey_library(common_trees trees DEPENDS common)
covey_library(common_view view DEPENDS common)
covey_library(common_sheet sheet DEPENDS common_view)
