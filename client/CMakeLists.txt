add_subdirectory(lib)
add_subdirectory(examples)
add_subdirectory(tunectl)
add_subdirectory(manual)
