# find_package(gputune [COMPONENTS kernels]) gives gputune::gputune and gputune::static, and
# gputune::kernels if it was built with the CUDA toolkit.
include("${CMAKE_CURRENT_LIST_DIR}/gputune-targets.cmake")

foreach(gputune_component IN LISTS gputune_FIND_COMPONENTS)
  if(TARGET gputune::${gputune_component})
    set(gputune_${gputune_component}_FOUND TRUE)
  elseif(gputune_FIND_REQUIRED_${gputune_component})
    set(gputune_FOUND FALSE)
    string(CONCAT gputune_NOT_FOUND_MESSAGE "it has no component '${gputune_component}'; accepted: "
                  "gputune, static, and kernels if it was built with the CUDA toolkit")
  endif()
endforeach()
