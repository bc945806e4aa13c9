add_library(gt_tune_sim STATIC bowl.c sim.c)
target_link_libraries(gt_tune_sim PUBLIC gt_tune)

foreach(name duel flanks search stats tuner tuner_faults)
  gputune_unit_test(${name} gt_tune_sim)
endforeach()
