add_subdirectory(ops)
add_subdirectory(store)
add_subdirectory(tune)
