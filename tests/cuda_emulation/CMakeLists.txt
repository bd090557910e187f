# The CUDA library's own sources, built by the host compiler on an emulated GPU. It has that
# library's file name, and a test puts this folder on LD_LIBRARY_PATH. It is never installed.

require_package(Boost CONFIG COMPONENTS context)

# Kernels take their device branches, and must not be merged with the core's copies of them.
file(CONFIGURE OUTPUT kernels.cc
  CONTENT "#define __CUDA_ARCH__ 800\n${all_kernels}#include \"tests/operators/primitives/tuple_kernels.h\"\n")
add_library(lodrt_cuda_emulated SHARED
  ${cuda_sources} ${CMAKE_CURRENT_BINARY_DIR}/kernels.cc
  cublas.cc cublas_lt.cc nccl.cc nvrtc.cc process.cc runtime.cc streams.cc threads.cc)
set_target_properties(lodrt_cuda_emulated PROPERTIES OUTPUT_NAME lodrt_cuda)
target_include_directories(lodrt_cuda_emulated PRIVATE include ${PROJECT_BINARY_DIR}/jit)
set_source_files_properties(nvrtc.cc PROPERTIES COMPILE_DEFINITIONS
  "LODRT_COMPILER=\"${CMAKE_CXX_COMPILER}\";LODRT_BUILT_INS=\"${CMAKE_CURRENT_SOURCE_DIR}/nvrtc_built_ins.h\"")
target_link_libraries(lodrt_cuda_emulated PRIVATE lodrt Boost::context)
target_link_options(lodrt_cuda_emulated PRIVATE LINKER:-Bsymbolic LINKER:--no-undefined)

# A misaligned vector load is a fault on a GPU, so it is one here.
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/kernels.cc PROPERTIES
  COMPILE_OPTIONS "-O1;-fsanitize=alignment;-fsanitize-undefined-trap-on-error")

# NCCL's stand-in is not in this one, as it must be loaded before the GPU's process is forked.
add_library(lodrt_nccl_emulated MODULE ${nccl_sources})
set_target_properties(lodrt_nccl_emulated PROPERTIES OUTPUT_NAME lodrt_nccl)
target_include_directories(lodrt_nccl_emulated PRIVATE include)
target_link_libraries(lodrt_nccl_emulated PRIVATE lodrt lodrt_cuda_emulated)
target_link_options(lodrt_nccl_emulated PRIVATE LINKER:--no-undefined)
