add_library(gputune-kernels SHARED library.c)
target_link_libraries(gputune-kernels PRIVATE gt_cuda)
target_include_directories(gputune-kernels INTERFACE
                           $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
set_target_properties(gputune-kernels PROPERTIES SOVERSION 1)
