# Device code is compiled at run time from these texts. Launch code is among them because the
# kernel hash covers it; heuristics are not, because they only choose among configs.
set(kernels ${PROJECT_SOURCE_DIR}/kernels)
file(GLOB sources CONFIGURE_DEPENDS
     ${kernels}/runner/user/*.cu ${kernels}/runner/user/element.h ${kernels}/runner/user/report.h
     ${kernels}/device/*.cuh
     ${kernels}/ops/gemm_add/*.cu ${kernels}/ops/gemm_add/*.cuh ${kernels}/ops/gemm_add/problem/*.cu
     ${kernels}/ops/gemm_add/arguments.h ${kernels}/ops/gemm_add/cublaslt.c ${kernels}/ops/gemm_add/launch.c
     ${kernels}/ops/gemm_add/settings.c
     ${kernels}/runner/cuda/*.cu ${kernels}/runner/cuda/board.h
     ${kernels}/ops/attention/*.cu ${kernels}/ops/attention/*.cuh ${kernels}/ops/attention/problem/*.cu
     ${kernels}/ops/attention/arguments.h ${kernels}/ops/attention/schedule.h
     ${kernels}/ops/attention/launch.c ${kernels}/ops/attention/settings.c
     ${kernels}/ops/ep/*.cu ${kernels}/ops/ep/*.cuh ${kernels}/ops/ep/problem/*.cu ${kernels}/ops/ep/e4m3.h
     ${kernels}/ops/ep/arguments.h ${kernels}/ops/ep/launch.c ${kernels}/ops/ep/settings.c
     ${kernels}/ops/fused_moe/*.cu ${kernels}/ops/fused_moe/*.cuh ${kernels}/ops/fused_moe/problem/*.cu
     ${kernels}/ops/fused_moe/arguments.h ${kernels}/ops/fused_moe/launch.c ${kernels}/ops/fused_moe/settings.c)

add_library(gt_cuda STATIC compile.c cubin_cache.c driver.c gpu.c modules.c operands.c options.c
            plan.c
            ../ops/attention/heuristic.c ../ops/attention/launch.c ../ops/attention/settings.c
            ../ops/ep/heuristic.c ../ops/ep/launch.c ../ops/ep/settings.c
            ../ops/fused_moe/heuristic.c ../ops/fused_moe/launch.c ../ops/fused_moe/settings.c)
target_sources(gt_cuda PRIVATE ../ops/gemm_add/cublaslt.c ../ops/gemm_add/heuristic.c ../ops/gemm_add/launch.c
                               ../ops/gemm_add/settings.c)
gputune_embed(gt_cuda gt_kernel_sources BASE ${PROJECT_SOURCE_DIR} FILES ${sources})
target_link_libraries(gt_cuda PUBLIC gt_schema gt_nvrtc Threads::Threads ${CMAKE_DL_LIBS} m)
