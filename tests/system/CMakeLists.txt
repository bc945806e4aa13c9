add_library(standin_nvml SHARED standin/nvml.c)
set_target_properties(standin_nvml PROPERTIES
                      OUTPUT_NAME nvidia-ml SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/standin)

if(TARGET PkgConfig::mpi)
  add_library(standin_rank SHARED standin/rank.c)
  target_link_libraries(standin_rank PRIVATE PkgConfig::mpi)
  target_compile_options(standin_rank PRIVATE -fno-sanitize=all)
  target_link_options(standin_rank PRIVATE -fno-sanitize=all)
  set_target_properties(standin_rank PROPERTIES
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/standin)
endif()

gputune_cuda_runner_copy(standin-gpus-runner standin/cuda_driver.c)
