# The libraries that every build needs. One error names all that are missing.
set(missing_debs "")
set(missing_rpms "")
macro(gputune_missing deb rpm)
  string(APPEND missing_debs " ${deb}")
  string(APPEND missing_rpms " ${rpm}")
endmacro()

macro(gputune_library name module deb rpm)
  if(PKG_CONFIG_FOUND)
    pkg_check_modules(${name} IMPORTED_TARGET ${module})
  endif()
  if(NOT ${name}_FOUND)
    gputune_missing(${deb} ${rpm})
  endif()
  list(APPEND gputune_libraries ${name})
  set(${name}_DEB ${deb})
endmacro()

find_package(Threads REQUIRED)
find_package(PkgConfig)
if(NOT PKG_CONFIG_FOUND)
  gputune_missing(pkg-config pkgconf-pkg-config)
endif()
gputune_library(uv libuv libuv1-dev libuv-devel)
gputune_library(sqlite sqlite3>=3.38 libsqlite3-dev sqlite-devel)
gputune_library(cjson libcjson libcjson-dev cjson-devel)

if(missing_debs)
  message(FATAL_ERROR "gputune needs libuv, SQLite 3.38 and cJSON. Install what is missing:\n"
                      "  apt-get install${missing_debs}\n"
                      "  dnf install${missing_rpms}\n"
                      "Or set PKG_CONFIG_PATH to builds of your own.")
endif()
