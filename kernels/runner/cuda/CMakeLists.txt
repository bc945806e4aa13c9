add_executable(gputune-cuda-runner main.c self_test.c)
target_link_libraries(gputune-cuda-runner PRIVATE gt_runner gt_cuda_problems gt_user)
