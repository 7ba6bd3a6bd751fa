# The core, which does no I/O.
covey_library(head_cluster cluster DEPENDS common)
covey_library(head_objects objects DEPENDS common)
covey_library(head_deadlock deadlock DEPENDS common)
covey_library(head_optimize optimize DEPENDS Eigen3::Eigen)
covey_library(head_gaussian gaussian DEPENDS head_optimize Eigen3::Eigen)
covey_library(head_search search DEPENDS common head_gaussian)
covey_library(head_spec spec DEPENDS head_search)
covey_library(head_schedule schedule DEPENDS head_search)
covey_library(head_tune tune DEPENDS head_cluster head_schedule head_spec)
covey_library(head_runtime runtime DEPENDS head_cluster head_objects head_deadlock)
covey_library(head_serve serve DEPENDS head_runtime)
covey_library(head_autoscale autoscale DEPENDS head_runtime)
covey_library(head_core . DEPENDS head_autoscale head_tune head_serve)

# The shell.
covey_library(head_store store DEPENDS head_tune SQLite::SQLite3 PkgConfig::ZSTD ZLIB::ZLIB)
covey_library(head_providers providers DEPENDS head_autoscale head_spec)
covey_library(head_web web DEPENDS head_store common_http common_sheet common_tunnel)
covey_library(head_rpc rpc DEPENDS head_web head_core head_providers head_store common_rpc)

# The dashboard's built files are part of the program.
set(page "${PROJECT_SOURCE_DIR}/dashboard/dist")
set_source_files_properties(web/files.cc PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_DEFINITIONS COVEY_DASHBOARD_FOLDER="${page}"
  OBJECT_DEPENDS "${page}/index.html;${page}/app.js;${page}/app.css")
