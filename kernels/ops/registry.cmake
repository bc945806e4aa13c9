# Puts NAME/op.json where the daemon looks for built-in ops, even without the CUDA toolkit, so that
# its winners can be looked up and moved. CUDA names the folder with its code, which defines
# gt_NAME, and gt_NAME_problem under problem/. Any other op may bring a CMakeLists.txt.
function(gputune_op name)
  cmake_parse_arguments(arg "" "CUDA" "" ${ARGN})
  configure_file(${name}/op.json ${PROJECT_BINARY_DIR}/share/gputune/ops/${name}/op.json COPYONLY)
  if(arg_CUDA)
    set(cuda_ops "${cuda_ops} X(${name})" PARENT_SCOPE)
    set(cuda_folders ${cuda_folders} ${arg_CUDA} PARENT_SCOPE)
  elseif(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${name}/CMakeLists.txt)
    add_subdirectory(${name})
  endif()
endfunction()

# The code of the CUDA ops: what plans and launches them, what checks them, and the public library.
function(gputune_cuda_op_libraries)
  if(NOT TARGET gt_cuda)
    return()
  endif()
  add_library(gt_cuda_ops STATIC registry.c)
  add_library(gt_cuda_problems STATIC)
  add_library(gputune-kernels SHARED library.c)

  list(REMOVE_DUPLICATES cuda_folders)
  foreach(folder IN LISTS cuda_folders)
    file(GLOB code CONFIGURE_DEPENDS ${folder}/*.c)
    file(GLOB problem CONFIGURE_DEPENDS ${folder}/problem/*.c)
    list(FILTER code EXCLUDE REGEX "/entry\\.c$")
    target_sources(gt_cuda_ops PRIVATE ${code})
    target_sources(gt_cuda_problems PRIVATE ${problem})
    target_sources(gputune-kernels PRIVATE ${folder}/entry.c)
  endforeach()
  file(CONFIGURE OUTPUT cuda_ops.h CONTENT "#define GT_CUDA_OPS(X)${cuda_ops}\n")

  target_include_directories(gt_cuda_ops PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(gt_cuda_ops PUBLIC gt_cuda)
  target_link_libraries(gt_cuda_problems PUBLIC gt_cuda_ops gt_harness)
  target_link_libraries(gputune-kernels PRIVATE gt_cuda_ops gt_entry)
  target_include_directories(gputune-kernels INTERFACE
                             $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/kernels/launch>)
  set_target_properties(gputune-kernels PROPERTIES SOVERSION 1)
endfunction()
