add_library(gt_runner STATIC serve.c)
target_link_libraries(gt_runner PUBLIC gt_json)
add_subdirectory(cpu)
