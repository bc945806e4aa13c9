# The programs, libraries and ops under a prefix, which may be moved as a whole. system.cmake or
# wheel.cmake adds the rest.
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

install(TARGETS ${programs} DESTINATION bin)
install(TARGETS ${libraries} EXPORT gputune INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES ${headers} TYPE INCLUDE)

# Not USE_SOURCE_PERMISSIONS: the builder's umask must not lock the service's user out.
set(executable OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ
               WORLD_EXECUTE)
install(DIRECTORY ${PROJECT_BINARY_DIR}/share/gputune/ systemd/fleet DESTINATION share/gputune
        PATTERN __pycache__ EXCLUDE
        PATTERN *.sh PERMISSIONS ${executable})
file(GLOB schemas CONFIGURE_DEPENDS schema/*.schema.json)
install(FILES ${schemas} DESTINATION share/gputune/schema)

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
