# liblodrt_cuda.so: the host sources in cuda/ folders, and one generated file through which nvcc
# builds every *_kernels.h. The tests build the same two lists on their emulation of a GPU.

set(LODRT_CUDA AUTO CACHE STRING "Build the CUDA library: ON, OFF, or AUTO for if CUDA 13 is found")

file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS platform/*.cc memory/*.cc operators/*.cc
  engine/*.cc)
list(FILTER cuda_sources INCLUDE REGEX "/cuda/[^/]*$")

file(GLOB_RECURSE kernel_headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
  operators/*_kernels.h engine/*_kernels.h distributed/*_kernels.h)
list(PREPEND kernel_headers operators/primitives/cuda/lanes.cuh)
list(TRANSFORM kernel_headers REPLACE ".+" "#include \"\\0\"\n")
list(JOIN kernel_headers "" all_kernels)

# NVRTC compiles kernels where there are no sources, so the library holds the text of its headers.
set(jit_names "")
set(jit_texts "")
macro(embed_header name path)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(READ ${path} text)
  string(APPEND jit_names "\"${name}\",\n")
  string(APPEND jit_texts "R\"header(${text})header\",\n")
endmacro()
foreach(name cmath cstdint type_traits)
  embed_header(${name} operators/primitives/cuda/jit_std.cuh)
endforeach()
foreach(path engine/loop/cuda/persistent_steps.cuh engine/row_program/cuda/row_source.cuh
    operators/primitives/elementwise_table.h operators/primitives/portable.h
    operators/primitives/scalar_math.h)
  embed_header(${path} ${path})
endforeach()
file(CONFIGURE OUTPUT jit/jit_headers.h @ONLY CONTENT
  "const char* const kJitHeaderNames[] = {@jit_names@};\nconst char* const kJitHeaderTexts[] = {@jit_texts@};\n")

if(LODRT_CUDA STREQUAL "AUTO")
  find_package(CUDAToolkit 13 QUIET)
elseif(LODRT_CUDA)
  find_package(CUDAToolkit 13 REQUIRED)
endif()
if(NOT CUDAToolkit_FOUND)
  message(STATUS "Building without the CUDA back end")
  return()
endif()

# Machine code for Ampere and Hopper. Turing, the oldest GPU of CUDA 13, and those after Hopper
# compile the PTX when they load it. CMake reads $CUDAARCHS if the variable is left unset.
if(NOT CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 75-virtual 80-real 90-real)
endif()
if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
enable_language(CUDA)

# CMake learnt nvcc's option for C++20 only in 3.25.2.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)

file(CONFIGURE OUTPUT kernels.cu CONTENT "${all_kernels}")
add_library(lodrt_cuda SHARED ${cuda_sources} ${PROJECT_BINARY_DIR}/kernels.cu)
target_include_directories(lodrt_cuda PRIVATE ${PROJECT_BINARY_DIR}/jit)
target_link_libraries(lodrt_cuda PRIVATE
  lodrt CUDA::cudart_static CUDA::cublas CUDA::cublasLt CUDA::nvrtc)
target_link_options(lodrt_cuda PRIVATE LINKER:--no-undefined)
target_compile_options(lodrt_cuda PRIVATE
  $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr -lineinfo -Werror=all-warnings>)
set_target_properties(lodrt_cuda PROPERTIES INSTALL_RPATH "$ORIGIN;${CUDAToolkit_LIBRARY_DIR}")
