# What the C code takes from other files at build time.

# Device code is compiled at run time from these texts. Launch code is among them because the
# kernel hash covers it. Heuristics only choose among configs, and entry.c only passes calls on.
file(GLOB sources CONFIGURE_DEPENDS
     device/*.cuh
     cuda/launch.[ch] cuda/operands.[ch]
     harness/*.cu harness/timer_state.h
     ops/*/*.[ch] ops/*/*.cu ops/*/*.cuh ops/*/problem/*.h ops/*/problem/*.cu ops/*/problem/*.cuh
     runner/user/*.cu runner/user/element.h runner/user/report.h)
list(FILTER sources EXCLUDE REGEX "/ops/cpu_gemm/[^/]*$|/(heuristic[^/]*|entry\\.c)$")
add_library(gt_kernel_sources STATIC)
gputune_embed(gt_kernel_sources gt_kernel_sources BASE ${PROJECT_SOURCE_DIR} FILES ${sources})

# The Python runners run without a build, so the one table of architectures is theirs.
set(table ${CMAKE_CURRENT_SOURCE_DIR}/runner/python/gputune_triton/architectures.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${table})
file(STRINGS ${table} rows REGEX "^ +[0-9]+: ")
list(TRANSFORM rows REPLACE "^ +([0-9]+): \\((.*)\\),$" "{\\1, \\2}")
list(JOIN rows ", " rows)
file(CONFIGURE OUTPUT cuda/architectures.h CONTENT "#define GT_ARCHITECTURES ${rows}\n")
