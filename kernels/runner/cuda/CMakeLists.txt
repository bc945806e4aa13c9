add_executable(gputune-cuda-runner main.c peers.c rig.c self_test.c timer.c
               ../../attention/problem/problem.c
               ../../ep/problem/group.c ../../ep/problem/problem.c
               ../../gemm_add/problem/problem.c
               ../../fused_moe/problem/problem.c ../../fused_moe/problem/routing.c)
target_link_libraries(gputune-cuda-runner PRIVATE gt_runner gt_cuda)
