add_subdirectory(lib)
add_subdirectory(tunectl)
