# The runner is not compiled: it lies beside the ops, where their manifests look for it.
file(GLOB_RECURSE runner_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.py *.sh)
foreach(file IN LISTS runner_files)
  configure_file(${file} ${PROJECT_BINARY_DIR}/share/gputune/triton/${file} COPYONLY)
endforeach()
