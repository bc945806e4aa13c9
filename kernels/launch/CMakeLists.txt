add_library(gt_entry STATIC entry.c)
target_link_libraries(gt_entry PUBLIC gt_cuda)
