# Defines the target gt_nvrtc, from the CUDA toolkit or, for the wheel, from NVIDIA's pip packages.
option(GPUTUNE_CUDA "Build the CUDA parts if NVRTC and the CUDA headers are there" ON)
if(NOT GPUTUNE_CUDA)
  return()
endif()

set(cuda_headers cuda.h nvrtc.h cublasLt.h crt/host_defines.h nv/target)

# Sets `result` to the folders that hold the headers, or to nothing if one is missing.
function(find_cuda_headers result source)
  set(folders "")
  foreach(header IN LISTS cuda_headers)
    string(MAKE_C_IDENTIFIER "GPUTUNE_${source}_${header}" folder)
    find_path(${folder} ${header} ${ARGN})
    if(NOT ${folder})
      return()
    endif()
    list(APPEND folders ${${folder}})
    # pip's build environment is gone by the next run.
    unset(${folder} CACHE)
  endforeach()
  list(REMOVE_DUPLICATES folders)
  set(${result} ${folders} PARENT_SCOPE)
endfunction()

find_package(CUDAToolkit 12.0 QUIET)
if(TARGET CUDA::nvrtc)
  find_cuda_headers(cuda_includes toolkit PATHS ${CUDAToolkit_INCLUDE_DIRS} NO_DEFAULT_PATH)
endif()
if(cuda_includes)
  set(nvrtc_library ${CUDA_nvrtc_LIBRARY})
  get_filename_component(toolkit_libraries ${nvrtc_library} DIRECTORY)
elseif(SKBUILD)
  # What pip installed for this build is on sys.path. The user's own site-packages is hidden from
  # that, but is on CMAKE_PREFIX_PATH.
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import sys; print(*sys.path, sep=';', end='')"
                  OUTPUT_VARIABLE python_path COMMAND_ERROR_IS_FATAL ANY)
  set(in_pip PATHS ${python_path} ${CMAKE_PREFIX_PATH} NO_DEFAULT_PATH PATH_SUFFIXES)
  find_cuda_headers(cuda_includes pip ${in_pip} nvidia/cu13/include)
  find_file(GPUTUNE_pip_nvrtc libnvrtc.so.13 ${in_pip} nvidia/cu13/lib)
  set(nvrtc_library ${GPUTUNE_pip_nvrtc})
  unset(GPUTUNE_pip_nvrtc CACHE)
endif()

if(cuda_includes AND nvrtc_library)
  # CMake's own target would link the driver too, which a build machine need not have.
  add_library(gt_nvrtc INTERFACE)
  target_include_directories(gt_nvrtc SYSTEM INTERFACE ${cuda_includes})
  target_link_libraries(gt_nvrtc INTERFACE ${nvrtc_library})
elseif(SKBUILD)
  # pip hides a warning, and a wheel without the GPU parts is rarely what was wanted.
  message(FATAL_ERROR "gputune needs NVRTC and the CUDA headers. Install the toolkit, or run:\n"
                      "  pip install 'cuda-toolkit[nvrtc,cudart,crt,cccl,cublas]==13.*'\n"
                      "To do without GPU kernels, set CMAKE_ARGS=-DGPUTUNE_CUDA=OFF.")
else()
  message(STATUS "No CUDA toolkit: the CUDA runner and libgputune-kernels are left out")
endif()
