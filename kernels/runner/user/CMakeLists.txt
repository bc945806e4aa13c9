# What needs no toolkit is built, and tested, everywhere.
add_library(gt_user_data STATIC files.c npy.c sources.c types.c)
target_link_libraries(gt_user_data PUBLIC gt_ops m)

if(TARGET gt_cuda)
  add_library(gt_user STATIC build.c call.c check.c loader.c macros.c op.c operands.c serve.c
                             signature.c verify.c)
  file(GLOB headers CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/headers/*.cuh)
  gputune_embed(gt_user gt_user_headers BASE ${CMAKE_CURRENT_SOURCE_DIR}/headers FILES ${headers})
  target_link_libraries(gt_user PUBLIC gt_user_data gt_cuda_ops gt_harness gt_runner)
endif()
