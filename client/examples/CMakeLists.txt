add_executable(gputune-lookup-example lookup.c)
target_link_libraries(gputune-lookup-example PRIVATE gputune)
