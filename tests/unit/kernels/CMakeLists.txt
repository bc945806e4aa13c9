gputune_unit_test(attention_schedule)
gputune_unit_test(cpu_gemm gt_cpu_gemm gt_cpu_host)
gputune_unit_test(e4m3)
gputune_unit_test(user_data gt_user_data)
if(TARGET gt_cuda)
  gputune_unit_test(gemm_add gt_cuda_ops gt_ops)
  target_compile_definitions(test_gemm_add PRIVATE
                             GEMM_ADD_MANIFEST="${PROJECT_SOURCE_DIR}/kernels/ops/gemm_add/op.json")
endif()
