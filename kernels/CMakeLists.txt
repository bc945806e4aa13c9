# Each folder uses only those before it.
if(TARGET gt_nvrtc)
  include(embedded.cmake)
  add_subdirectory(cuda)
  add_subdirectory(launch)
  add_subdirectory(harness)
endif()
add_subdirectory(ops)
add_subdirectory(runner)
