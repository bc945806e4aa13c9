add_subdirectory(unit)
add_subdirectory(system)
add_subdirectory(bench)
add_subdirectory(gpu)
