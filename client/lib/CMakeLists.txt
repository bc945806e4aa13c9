set(sources binding.c call.c config.c connection.c handle.c lookup.c mapping.c misses.c records.c
            reply.c request.c resolve.c wait.c)
# The shared files are compiled in again, so that the static library is complete by itself.
foreach(name dtype fields packed snapshot util/error util/text)
  list(APPEND sources ${PROJECT_SOURCE_DIR}/schema/${name}.c)
endforeach()
add_library(gputune_objects OBJECT ${sources})

add_library(gputune SHARED $<TARGET_OBJECTS:gputune_objects>)
set_target_properties(gputune PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)

add_library(gputune_static STATIC $<TARGET_OBJECTS:gputune_objects>)
set_target_properties(gputune_static PROPERTIES OUTPUT_NAME gputune
                      ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

foreach(library gputune gputune_static)
  target_include_directories(${library} INTERFACE
                             $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/client/include>)
endforeach()
