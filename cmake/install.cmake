# What `cmake --install` puts where (docs/install.md). The result may be moved as a whole: only
# the systemd unit names the prefix.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(templates ${PROJECT_SOURCE_DIR}/cmake/package)
set(generated ${PROJECT_BINARY_DIR}/package)

# gputuned looks for the runners beside itself, and for the ops in ../share/gputune.
set(programs gputuned tunectl gputune-cpu-runner)
set(libraries gputune gputune_static)
set(headers client/include/gputune.h)
set(modules gputune)
set_target_properties(gputune_static PROPERTIES EXPORT_NAME static)
if(TARGET gputune-kernels)
  list(APPEND programs gputune-cuda-runner)
  list(APPEND libraries gputune-kernels)
  list(APPEND headers client/include/gputune_tuned.h kernels/launch/gputune_kernels.h)
  list(APPEND modules gputune-kernels)
  set_target_properties(gputune-kernels PROPERTIES EXPORT_NAME kernels)
endif()
# NVRTC, and libraries of the user's own, are often outside the loader's path.
set_target_properties(${programs} ${libraries} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

install(TARGETS ${programs} DESTINATION bin)
install(TARGETS ${libraries} EXPORT gputune INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES ${headers} TYPE INCLUDE)

# Not USE_SOURCE_PERMISSIONS: the builder's umask must not lock the service's user out.
set(executable OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ
               WORLD_EXECUTE)
install(DIRECTORY ${PROJECT_BINARY_DIR}/share/gputune/ client/python systemd/fleet
        DESTINATION share/gputune
        PATTERN __pycache__ EXCLUDE
        PATTERN .*_cache EXCLUDE
        REGEX /python/gputune_triton$ EXCLUDE
        PATTERN *.sh PERMISSIONS ${executable})
# In the checkout the Python package has a link to this.
install(DIRECTORY kernels/runner/python/gputune_triton DESTINATION share/gputune/python
        PATTERN __pycache__ EXCLUDE)
file(GLOB schemas CONFIGURE_DEPENDS schema/*.schema.json)
install(FILES ${schemas} DESTINATION share/gputune/schema)
install(DIRECTORY docs/ TYPE DOC)

install(FILES ${PROJECT_BINARY_DIR}/manual/tunectl.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${PROJECT_BINARY_DIR}/manual/gputuned.8 DESTINATION ${CMAKE_INSTALL_MANDIR}/man8)
install(FILES ${PROJECT_BINARY_DIR}/manual/tunectl.bash RENAME tunectl
        DESTINATION share/bash-completion/completions)

# pkg-config and find_package, both relative to their own files.
foreach(kind LIB INCLUDE)
  file(RELATIVE_PATH ${kind}_FROM_PKGCONFIG ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
       ${CMAKE_INSTALL_FULL_${kind}DIR})
endforeach()
foreach(module IN LISTS modules)
  configure_file(${templates}/${module}.pc.in ${generated}/${module}.pc @ONLY)
  install(FILES ${generated}/${module}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()
set(cmake_folder ${CMAKE_INSTALL_LIBDIR}/cmake/gputune)
install(EXPORT gputune NAMESPACE gputune:: FILE gputune-targets.cmake DESTINATION ${cmake_folder})
write_basic_package_version_file(${generated}/gputune-config-version.cmake
                                 COMPATIBILITY AnyNewerVersion)
install(FILES ${templates}/gputune-config.cmake ${generated}/gputune-config-version.cmake
        DESTINATION ${cmake_folder})

# `cmake --install --prefix` and CPack choose the prefix long after configuring.
install(CODE "set(unit [[${PROJECT_SOURCE_DIR}/systemd/gputuned.service]])")
install(SCRIPT ${templates}/install_unit.cmake)
install(FILES systemd/gputuned.socket DESTINATION lib/systemd/system)
install(FILES systemd/sysusers.conf RENAME gputune.conf DESTINATION lib/sysusers.d)
install(FILES systemd/tmpfiles.conf RENAME gputune.conf DESTINATION lib/tmpfiles.d)

set(CPACK_GENERATOR DEB)
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_PREFIX /usr)
set(CPACK_PRE_BUILD_SCRIPTS ${templates}/open_permissions.cmake)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The gputune maintainers" CACHE STRING "Maintainer field of the .deb")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Tunes GPU kernels and serves the winners")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "The daemon gputuned, its client tunectl, the built-in ops, and the libraries
through which applications look up and launch tuned kernels.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# The SQL needs a newer SQLite than the symbols show.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libsqlite3-0 (>= 3.38)")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "bash-completion, python3")
if(TARGET gputune-kernels)
  get_filename_component(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${CUDA_nvrtc_LIBRARY}
                         DIRECTORY)
endif()
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA cmake/debian/*)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
