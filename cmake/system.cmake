# What `cmake --install` and the .deb add to install.cmake's prefix (docs/operators/install.md).

# NVRTC, and libraries of the user's own, are often outside the loader's path.
set_target_properties(${programs} ${libraries} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

# The Python code, with its two packages side by side.
install(DIRECTORY client/python/gputune kernels/runner/python/gputune_triton
        DESTINATION share/gputune/python PATTERN __pycache__ EXCLUDE)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS client/python/pyproject.toml)
file(READ client/python/pyproject.toml python_project)
string(REPLACE "../../kernels/runner/python/" "" python_project "${python_project}")
file(WRITE ${generated}/pyproject.toml "${python_project}")
install(FILES ${generated}/pyproject.toml DESTINATION share/gputune/python)

install(DIRECTORY docs/ TYPE DOC)

install(FILES ${PROJECT_BINARY_DIR}/manual/tunectl.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${PROJECT_BINARY_DIR}/manual/gputuned.8 DESTINATION ${CMAKE_INSTALL_MANDIR}/man8)
install(FILES ${PROJECT_BINARY_DIR}/manual/tunectl.bash RENAME tunectl
        DESTINATION share/bash-completion/completions)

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
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${toolkit_libraries})
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA cmake/debian/*)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
