add_library(standin_nvml SHARED standin/nvml.c)
set_target_properties(standin_nvml PROPERTIES
                      OUTPUT_NAME nvidia-ml SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/standin)
