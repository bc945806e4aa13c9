cmake_minimum_required(VERSION 3.20)
project(gputune VERSION 0.1.0 LANGUAGES C)

option(GPUTUNE_WERROR "Treat warnings as errors" OFF)
option(GPUTUNE_TESTS "Build tests and benchmarks" ON)
set(GPUTUNE_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_definitions(_GNU_SOURCE GPUTUNE_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla)
# Messages are cut to their buffers on purpose.
add_compile_options($<$<C_COMPILER_ID:GNU>:-Wno-format-truncation>)
if(GPUTUNE_WERROR)
  add_compile_options(-Werror)
endif()
if(GPUTUNE_SANITIZE)
  add_compile_options(-fsanitize=${GPUTUNE_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${GPUTUNE_SANITIZE})
endif()
# Includes name their folder: "schema/fields.h".
include_directories(${PROJECT_SOURCE_DIR})

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(uv REQUIRED IMPORTED_TARGET libuv)
pkg_check_modules(sqlite REQUIRED IMPORTED_TARGET sqlite3>=3.38)
pkg_check_modules(cjson REQUIRED IMPORTED_TARGET libcjson)

include(cmake/helpers.cmake)

add_subdirectory(schema)
add_subdirectory(kernels)
add_subdirectory(daemon)
add_subdirectory(client)
include(cmake/install.cmake)
if(GPUTUNE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
