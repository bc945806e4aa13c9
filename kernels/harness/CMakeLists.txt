add_library(gt_harness STATIC harness.c peers.c timer.c)
target_link_libraries(gt_harness PUBLIC gt_cuda)
