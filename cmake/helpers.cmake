# Compiles text files into TARGET as `const gt_embedded_file SYMBOL[]` (schema/util/embedded.h).
# FILES are named by their path under BASE.
function(gputune_embed target symbol)
  cmake_parse_arguments(arg "" "BASE" "FILES" ${ARGN})
  set(output ${CMAKE_CURRENT_BINARY_DIR}/${symbol}.c)
  set(script ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
  string(JOIN "|" files ${arg_FILES})
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -DSYMBOL=${symbol} -DBASE=${arg_BASE} -DFILES=${files}
            -DOUTPUT=${output} -P ${script}
    DEPENDS ${arg_FILES} ${script}
    VERBATIM)
  target_sources(${target} PRIVATE ${output})
endfunction()

# One Check program from test_NAME.c, which defines test_suite() (tests/unit/suite.h).
function(gputune_unit_test name)
  add_executable(test_${name} test_${name}.c)
  target_link_libraries(test_${name} PRIVATE gt_test_main ${ARGN})
  set_target_properties(test_${name} PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  add_test(NAME ${name} COMMAND test_${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()
