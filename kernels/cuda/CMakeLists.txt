# Device code is compiled at run time from these texts. Launch code is among them because the
# kernel hash covers it; heuristics are not, because they only choose among configs.
set(kernels ${PROJECT_SOURCE_DIR}/kernels)
file(GLOB sources CONFIGURE_DEPENDS
     ${kernels}/user/*.cu ${kernels}/user/element.h ${kernels}/user/report.h
     ${kernels}/device/*.cuh
     ${kernels}/gemm_add/*.cu ${kernels}/gemm_add/*.cuh ${kernels}/gemm_add/problem/*.cu
     ${kernels}/gemm_add/arguments.h ${kernels}/gemm_add/cublaslt.c ${kernels}/gemm_add/launch.c
     ${kernels}/gemm_add/settings.c
     ${kernels}/runner/cuda/*.cu ${kernels}/runner/cuda/board.h
     ${kernels}/attention/*.cu ${kernels}/attention/*.cuh ${kernels}/attention/problem/*.cu
     ${kernels}/attention/arguments.h ${kernels}/attention/schedule.h
     ${kernels}/attention/launch.c ${kernels}/attention/settings.c
     ${kernels}/ep/*.cu ${kernels}/ep/*.cuh ${kernels}/ep/problem/*.cu ${kernels}/ep/e4m3.h
     ${kernels}/ep/arguments.h ${kernels}/ep/launch.c ${kernels}/ep/settings.c
     ${kernels}/fused_moe/*.cu ${kernels}/fused_moe/*.cuh ${kernels}/fused_moe/problem/*.cu
     ${kernels}/fused_moe/arguments.h ${kernels}/fused_moe/launch.c ${kernels}/fused_moe/settings.c)

add_library(gt_cuda STATIC compile.c cubin_cache.c driver.c gpu.c modules.c operands.c options.c
            plan.c
            ../attention/heuristic.c ../attention/launch.c ../attention/settings.c
            ../ep/heuristic.c ../ep/launch.c ../ep/settings.c
            ../fused_moe/heuristic.c ../fused_moe/launch.c ../fused_moe/settings.c)
target_sources(gt_cuda PRIVATE ../gemm_add/cublaslt.c ../gemm_add/heuristic.c ../gemm_add/launch.c
                               ../gemm_add/settings.c)
gputune_embed(gt_cuda gt_kernel_sources BASE ${PROJECT_SOURCE_DIR} FILES ${sources})
target_compile_definitions(gt_cuda PRIVATE CUDA_VERSION_MAJOR=${CUDAToolkit_VERSION_MAJOR}
                                           CUDA_VERSION_MINOR=${CUDAToolkit_VERSION_MINOR})
target_link_libraries(gt_cuda PUBLIC gt_schema gt_nvrtc Threads::Threads ${CMAKE_DL_LIBS} m)
