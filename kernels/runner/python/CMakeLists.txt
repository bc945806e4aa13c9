# The runner is not compiled: it lies beside the ops, where their manifests look for it.
file(GLOB_RECURSE runner_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.py *.sh)
set(folder ${PROJECT_BINARY_DIR}/share/gputune/triton)
foreach(file IN LISTS runner_files)
  configure_file(${file} ${folder}/${file} COPYONLY)
endforeach()

# Copies of files that have since gone would be installed too.
file(GLOB_RECURSE copies RELATIVE ${folder} ${folder}/*.py)
list(REMOVE_ITEM copies ${runner_files})
foreach(file IN LISTS copies)
  file(REMOVE ${folder}/${file})
endforeach()
