add_executable(bench-lookup-promote lookup_promote.c)
target_link_libraries(bench-lookup-promote PRIVATE gt_store gputune)

add_executable(bench-lookup-read lookup_read.c)
target_link_libraries(bench-lookup-read PRIVATE gputune Threads::Threads)

add_library(gt_duel_model STATIC duel_model.c)
target_link_libraries(gt_duel_model PUBLIC gt_tune)
add_executable(bench-duel duel_rates.c)
target_link_libraries(bench-duel PRIVATE gt_duel_model)

set_target_properties(bench-duel bench-lookup-promote bench-lookup-read PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
