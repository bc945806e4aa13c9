add_library(gt_cpu_host STATIC host.c timing.c)
target_link_libraries(gt_cpu_host PUBLIC gt_schema m)

add_executable(gputune-cpu-runner main.c)
target_link_libraries(gputune-cpu-runner PRIVATE gt_runner gt_cpu_gemm gt_cpu_host)
