add_executable(gputune-cuda-runner main.c peers.c rig.c self_test.c timer.c
               ../../ops/attention/problem/problem.c
               ../../ops/ep/problem/group.c ../../ops/ep/problem/problem.c
               ../../ops/gemm_add/problem/problem.c
               ../../ops/fused_moe/problem/problem.c ../../ops/fused_moe/problem/routing.c)
target_link_libraries(gputune-cuda-runner PRIVATE gt_runner gt_cuda)
