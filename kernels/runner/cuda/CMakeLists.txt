add_executable(gputune-cuda-runner main.c rig.c timer.c
               ../../attention/problem/problem.c
               ../../gemm_add/problem/problem.c
               ../../fused_moe/problem/problem.c ../../fused_moe/problem/routing.c)
target_link_libraries(gputune-cuda-runner PRIVATE gt_runner gt_cuda)
target_sources(gputune-cuda-runner PRIVATE self_test.c)
