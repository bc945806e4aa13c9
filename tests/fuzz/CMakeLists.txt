# Every build compiles the targets, so that they keep up with the code. Only one that is made by
# clang with fuzzer-no-link in GPUTUNE_SANITIZE links them.
add_library(gt_fuzz STATIC fuzz.c sample_snapshot.c ${PROJECT_SOURCE_DIR}/daemon/server/envelope.c)
target_link_libraries(gt_fuzz PUBLIC gt_ops gt_store)
file(GLOB manifests CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/ops/*/op.json)
gputune_embed(gt_fuzz fuzz_manifests BASE ${PROJECT_SOURCE_DIR}/kernels FILES ${manifests})

add_custom_target(fuzzers)
function(gputune_fuzzer name)
  if(GPUTUNE_SANITIZE MATCHES fuzzer-no-link)
    add_executable(fuzz_${name} fuzz_${name}.c)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    set_target_properties(fuzz_${name} PROPERTIES
                          RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  else()
    add_library(fuzz_${name} OBJECT fuzz_${name}.c)
  endif()
  target_link_libraries(fuzz_${name} PRIVATE gt_fuzz ${ARGN})
  add_dependencies(fuzzers fuzz_${name})
endfunction()

gputune_fuzzer(framing gt_base gputune_static)
gputune_fuzzer(import gt_tunectl)
gputune_fuzzer(manifest)
gputune_fuzzer(shapes gt_tunectl gputune_static)
gputune_fuzzer(snapshot gputune_static)
