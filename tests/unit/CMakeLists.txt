pkg_check_modules(check REQUIRED IMPORTED_TARGET check)
add_library(gt_test_main STATIC suite.c)
target_link_libraries(gt_test_main PUBLIC PkgConfig::check Threads::Threads m)

foreach(part schema ops store tune daemon client tunectl kernels)
  add_subdirectory(${part})
endforeach()
