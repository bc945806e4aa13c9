add_subdirectory(runner)
add_subdirectory(ops/cpu_gemm)
add_subdirectory(runner/python)

# Without the toolkit the manifest is still there, so its winners can be looked up and moved.
gputune_builtin_op(attention)
gputune_builtin_op(ep_combine)
gputune_builtin_op(ep_dispatch)
gputune_builtin_op(fused_moe)
gputune_builtin_op(gemm_add)
gputune_builtin_op(mori_dispatch)
gputune_builtin_op(mori_combine)

if(TARGET gt_nvrtc)
  add_subdirectory(cuda)
  add_subdirectory(runner/cuda)
  add_subdirectory(launch)
endif()
add_subdirectory(runner/user)
