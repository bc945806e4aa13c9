# The CUDA runner, with `source` in charge of loading the driver.
function(gputune_cuda_runner_copy name source)
  if(TARGET gputune-cuda-runner)
    get_target_property(libraries gputune-cuda-runner LINK_LIBRARIES)
    add_executable(${name} ${source} $<TARGET_OBJECTS:gputune-cuda-runner>)
    target_link_libraries(${name} PRIVATE ${libraries})
    target_link_options(${name} PRIVATE -Wl,--wrap=gt_driver_load)
    set_target_properties(${name} PROPERTIES
                          RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  endif()
endfunction()

add_subdirectory(unit)
add_subdirectory(system)
add_subdirectory(bench)
add_subdirectory(gpu)
add_subdirectory(fuzz)
