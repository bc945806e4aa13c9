add_executable(bench-lookup-promote lookup_promote.c)
target_link_libraries(bench-lookup-promote PRIVATE gt_store gputune)

add_executable(bench-lookup-read lookup_read.c)
target_link_libraries(bench-lookup-read PRIVATE gputune Threads::Threads)

set_target_properties(bench-lookup-promote bench-lookup-read PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
