add_library(gt_cpu_gemm STATIC gemm.c identity.c problem.c)
target_link_libraries(gt_cpu_gemm PUBLIC gt_schema m)

# ISO C mode would keep each multiply and add apart.
set(kernel_flags -O3 -ffp-contract=fast)
set_source_files_properties(gemm.c tiles.c PROPERTIES COMPILE_OPTIONS "${kernel_flags}")

# tiles.c is compiled once per instruction set, and gemm.c chooses at run time.
function(add_tiles name)
  add_library(gt_cpu_tiles_${name} OBJECT tiles.c)
  target_compile_definitions(gt_cpu_tiles_${name} PRIVATE GT_TILES=gt_cpu_tiles_${name})
  target_compile_options(gt_cpu_tiles_${name} PRIVATE ${ARGN})
  target_sources(gt_cpu_gemm PRIVATE $<TARGET_OBJECTS:gt_cpu_tiles_${name}>)
endfunction()

add_tiles(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  add_tiles(avx2 -mavx2 -mfma)
endif()

# The kernel's hash covers these files, this one for its flags, and the flags from outside.
set(hashed CMakeLists.txt gemm.c gemm.h tiles.c tiles.h)
list(TRANSFORM hashed PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
gputune_embed(gt_cpu_gemm gt_cpu_gemm_sources BASE ${CMAKE_CURRENT_SOURCE_DIR} FILES ${hashed})
string(MD5 outer_flags "${CMAKE_BUILD_TYPE} ${CMAKE_C_FLAGS} ${GPUTUNE_SANITIZE}")
set_source_files_properties(identity.c PROPERTIES
                            COMPILE_DEFINITIONS GT_OUTER_FLAGS="${outer_flags}")
