add_subdirectory(runner)
add_subdirectory(cpu_gemm)
add_subdirectory(triton)

# Without the toolkit the manifest is still there, so its winners can be looked up and moved.
gputune_builtin_op(fused_moe)
gputune_builtin_op(mori_dispatch)
gputune_builtin_op(mori_combine)

option(GPUTUNE_CUDA "Build the CUDA parts if the toolkit is there" ON)
if(GPUTUNE_CUDA)
  find_package(CUDAToolkit 12.0 QUIET)
endif()
if(TARGET CUDA::nvrtc)
  # CMake's own target would link the driver too, which a build machine need not have.
  add_library(gt_nvrtc INTERFACE)
  target_include_directories(gt_nvrtc SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS})
  target_link_libraries(gt_nvrtc INTERFACE ${CUDA_nvrtc_LIBRARY})
  add_subdirectory(cuda)
  add_subdirectory(runner/cuda)
  add_subdirectory(launch)
else()
  message(STATUS "No CUDA toolkit: the CUDA runner and libgputune-kernels are left out")
endif()
