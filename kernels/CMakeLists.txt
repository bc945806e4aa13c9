add_subdirectory(runner)
add_subdirectory(cpu_gemm)
