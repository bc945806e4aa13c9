add_executable(duel-judge duel_judge.c)
target_link_libraries(duel-judge PRIVATE gt_queue)
set_target_properties(duel-judge PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

gputune_cuda_runner_copy(one-gpu-peers-runner one_gpu_peers.c)
