# liblodrt_mpi.so and liblodrt_nccl.so, which the core loads on first use. Each is built only if its
# engine is found. `rank_libraries` lists them for the installs.

set(LODRT_MPI AUTO CACHE STRING "Build the MPI library: ON, OFF, or AUTO for if MPI is found")
set(LODRT_NCCL AUTO CACHE STRING "Build the NCCL library: ON, OFF, or AUTO for if NCCL is found")

set(rank_libraries "")
set(nccl_sources ${CMAKE_CURRENT_LIST_DIR}/nccl/nccl_transport.cc)

# We use only the C interface.
set(MPI_CXX_SKIP_MPICXX ON)
if(LODRT_MPI STREQUAL "AUTO")
  find_package(MPI 3.0 QUIET COMPONENTS CXX)
elseif(LODRT_MPI)
  find_package(MPI 3.0 REQUIRED COMPONENTS CXX)
endif()
if(NOT MPI_CXX_FOUND)
  message(STATUS "Building without MPI, which only training on several ranks needs")
  return()
endif()

add_library(lodrt_mpi MODULE ${CMAKE_CURRENT_LIST_DIR}/mpi/mpi_transport.cc)
target_link_libraries(lodrt_mpi PRIVATE lodrt MPI::MPI_CXX)
list(APPEND rank_libraries lodrt_mpi)

if(LODRT_NCCL AND TARGET lodrt_cuda)
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_library(NCCL_LIBRARY NAMES nccl libnccl.so.2 HINTS ${CUDAToolkit_LIBRARY_DIR})
endif()
if(LODRT_NCCL AND TARGET lodrt_cuda AND NCCL_INCLUDE_DIR AND NCCL_LIBRARY)
  add_library(lodrt_nccl MODULE ${nccl_sources})
  target_include_directories(lodrt_nccl SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
  target_link_libraries(lodrt_nccl PRIVATE lodrt lodrt_cuda CUDA::cudart_static ${NCCL_LIBRARY})
  list(APPEND rank_libraries lodrt_nccl)
elseif(LODRT_NCCL AND NOT LODRT_NCCL STREQUAL "AUTO")
  message(FATAL_ERROR "LODRT_NCCL needs the CUDA back end, nccl.h and libnccl. Install libnccl-dev "
    "from NVIDIA's repository, or set NCCL_INCLUDE_DIR and NCCL_LIBRARY.")
endif()

# An engine is often installed outside the loader's path.
set_target_properties(${rank_libraries} PROPERTIES
  INSTALL_RPATH "$ORIGIN" INSTALL_RPATH_USE_LINK_PATH ON)
foreach(library IN LISTS rank_libraries)
  target_link_options(${library} PRIVATE $<$<NOT:$<BOOL:${LODRT_SANITIZER}>>:LINKER:--no-undefined>)
endforeach()
