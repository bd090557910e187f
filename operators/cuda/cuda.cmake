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

if(LODRT_CUDA STREQUAL "AUTO")
  find_package(CUDAToolkit 13 QUIET)
elseif(LODRT_CUDA)
  find_package(CUDAToolkit 13 REQUIRED)
endif()
if(NOT CUDAToolkit_FOUND)
  message(STATUS "Building without the CUDA back end")
  return()
endif()

# Machine code for Ampere and Hopper, and PTX that later GPUs compile when they load it.
if(NOT CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90)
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
target_link_libraries(lodrt_cuda PRIVATE lodrt CUDA::cudart_static CUDA::cublas CUDA::cublasLt)
target_link_options(lodrt_cuda PRIVATE LINKER:--no-undefined)
target_compile_options(lodrt_cuda PRIVATE
  $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr -lineinfo -Werror=all-warnings>)
set_target_properties(lodrt_cuda PROPERTIES INSTALL_RPATH "$ORIGIN;${CUDAToolkit_LIBRARY_DIR}")
