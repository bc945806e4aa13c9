# What the wheel adds to install.cmake's prefix, which it holds as gputune/native.

# The wheel brings these libraries along, in a folder that no program of the user's searches.
foreach(name IN LISTS gputune_libraries)
  list(GET ${name}_LINK_LIBRARIES 0 link)
  file(REAL_PATH ${link} library)
  if(library MATCHES "\\.a$")
    continue()
  endif()
  execute_process(COMMAND ${CMAKE_OBJDUMP} -p ${library} OUTPUT_VARIABLE headers
                  COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCH "SONAME +([^\n]+)" _ "${headers}")
  install(FILES ${library} RENAME ${CMAKE_MATCH_1} DESTINATION lib/bundled)
  # Their licences ask that the notices travel with them.
  install(FILES /usr/share/doc/${${name}_DEB}/copyright RENAME ${CMAKE_MATCH_1}.copyright
          DESTINATION lib/bundled OPTIONAL)
endforeach()

# NVIDIA's pip packages come before the toolkit, because torch loads that NVRTC into the engine,
# and the engine should run the code that the runner timed. CUDA 12 has a folder for each package.
set(nvidia "$ORIGIN/../../../nvidia")
set(search_path "$ORIGIN/../lib/bundled" ${nvidia}/cu13/lib ${nvidia}/cuda_nvrtc/lib
                ${nvidia}/cublas/lib ${toolkit_libraries} /usr/local/cuda/lib64)
set_target_properties(${programs} ${libraries} PROPERTIES INSTALL_RPATH "${search_path}")
# RPATH, unlike RUNPATH, also serves NVRTC when it looks for libnvrtc-builtins.
set_property(TARGET ${programs} ${libraries} APPEND PROPERTY LINK_OPTIONS -Wl,--disable-new-dtags)

# Not the examples or the man pages.
add_custom_target(wheel-contents)
add_dependencies(wheel-contents ${programs} ${libraries})
