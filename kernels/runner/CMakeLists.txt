add_library(gt_runner STATIC serve.c)
target_link_libraries(gt_runner PUBLIC gt_json)

add_subdirectory(cpu)
add_subdirectory(python)
add_subdirectory(user)
if(TARGET gt_cuda)
  add_subdirectory(cuda)
endif()
