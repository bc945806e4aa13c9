add_library(gt_tune_sim STATIC bowl.c sim.c)
target_link_libraries(gt_tune_sim PUBLIC gt_tune)

foreach(name duel flanks search stats tuner tuner_faults)
  gputune_unit_test(${name} gt_tune_sim)
endforeach()
target_link_libraries(test_duel PRIVATE gt_duel_model)

add_executable(simulation simulation.c)
target_link_libraries(simulation PRIVATE gt_tune_sim)
set_target_properties(simulation PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
add_test(NAME simulation COMMAND simulation 2000)
