# The registry: a line for each built-in op.
include(registry.cmake)

gputune_op(attention CUDA attention)
gputune_op(cpu_gemm)
gputune_op(ep_combine CUDA ep)
gputune_op(ep_dispatch CUDA ep)
gputune_op(fused_moe CUDA fused_moe)
gputune_op(gemm_add CUDA gemm_add)
gputune_op(moe_backend)
gputune_op(mori_combine)
gputune_op(mori_dispatch)
gputune_op(sglang_moe)
gputune_op(sglang_moe_pair)
gputune_op(vllm_moe)
gputune_op(vllm_moe_pair)

gputune_cuda_op_libraries()
