add_library(gt_cuda STATIC compile.c compiler.c cubin_cache.c driver.c gpu.c launch.c modules.c
                           operands.c options.c plan.c sources.c)
target_include_directories(gt_cuda PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(gt_cuda PUBLIC gt_kernel_sources gt_schema gt_nvrtc Threads::Threads
                                     ${CMAKE_DL_LIBS} m)
