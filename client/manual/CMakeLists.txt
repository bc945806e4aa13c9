# The man pages and the completion are written from tunectl's own tables and from gputuned's own
# help, so they cannot drift from the programs.
add_executable(write-manual main.c completion.c pages.c
               "$<FILTER:$<TARGET_OBJECTS:tunectl>,EXCLUDE,/tunectl.dir[/.]*main.c.o$>")
get_target_property(tunectl_libraries tunectl LINK_LIBRARIES)
target_link_libraries(write-manual PRIVATE ${tunectl_libraries})
add_dependencies(write-manual tunectl)

set(folder ${PROJECT_BINARY_DIR}/manual)
set_target_properties(write-manual PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${folder})

set(pages "")
foreach(name tunectl.1 tunectl.bash gputuned.8)
  set(template ${CMAKE_CURRENT_SOURCE_DIR}/${name}.in)
  # LeakSanitizer fails where it may not trace, which must not break a build.
  set(run ${CMAKE_COMMAND} -E env ASAN_OPTIONS=detect_leaks=0)
  add_custom_command(
    OUTPUT ${folder}/${name}
    COMMAND ${run} $<TARGET_FILE:gputuned> --help |
            ${run} $<TARGET_FILE:write-manual> ${template} ${folder}/${name}
    DEPENDS write-manual gputuned ${template}
    VERBATIM)
  list(APPEND pages ${folder}/${name})
endforeach()
add_custom_target(manual ALL DEPENDS ${pages})
