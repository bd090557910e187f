cmake_minimum_required(VERSION 3.22)
project(lodrt VERSION 0.1.0 LANGUAGES NONE)

option(LODRT_BUILD_TESTS "Build the C++ tests" ON)
option(LODRT_BUILD_PYTHON "Build the Python bindings" OFF)
option(LODRT_BUILD_SERVER "Build lodrt-serve, which needs Boost's headers" ON)
set(LODRT_SANITIZER "" CACHE STRING "Build with clang's sanitizers: address (with UBSan) or thread")

include(dependencies.cmake)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Werror=switch>")

if(LODRT_SANITIZER)
  include(tests/sanitizers.cmake)
endif()

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

# One shared library holds the whole core: gflags ends a process that defines a flag twice, and
# operators register themselves from static objects, which a static library would drop.
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS
  platform/*.cc memory/*.cc framework/*.cc operators/*.cc engine/*.cc distributed/*.cc
  fluid/*.cc api/*.cc)
list(FILTER core_sources EXCLUDE REGEX "/(cuda|mpi|nccl)/[^/]*$")
add_library(lodrt SHARED ${core_sources})
target_include_directories(lodrt PUBLIC ${PROJECT_SOURCE_DIR} PRIVATE ${PROJECT_BINARY_DIR})
target_link_libraries(lodrt
  PUBLIC fmt::fmt
  PRIVATE Eigen3::Eigen gflags hwy::hwy nlohmann_json::nlohmann_json PkgConfig::glog
          PkgConfig::utf8proc protobuf::libprotobuf-lite Threads::Threads ZLIB::ZLIB ${assembler}
          ${CMAKE_DL_LIBS})
target_include_directories(lodrt SYSTEM PRIVATE ${RAPIDJSON_INCLUDE_DIRS})

# The core looks for the libraries of CUDA, MPI and NCCL beside itself.
set_target_properties(lodrt PROPERTIES BUILD_RPATH "$ORIGIN" INSTALL_RPATH "$ORIGIN")
target_link_options(lodrt PRIVATE LINKER:-Bsymbolic-functions)

# A sanitizer's runtime is linked into the program, and not into its libraries.
if(NOT LODRT_SANITIZER)
  target_link_options(lodrt PRIVATE LINKER:--no-undefined)
endif()

# Results must not depend on which loop a compiler chose to contract into fused multiply-adds.
target_compile_options(lodrt PRIVATE
  -ffp-contract=off -fno-math-errno -fno-semantic-interposition
  -ftree-vectorize)

# This file hands pointers on at every step of a narrow cell. Reading two of them as one vector
# would wait for the last step's arithmetic, as a CPU cannot forward two stores to one load.
set_source_files_properties(engine/loop/fused_steps.cc PROPERTIES
  COMPILE_OPTIONS -fno-tree-slp-vectorize)

if(LODRT_SANITIZER STREQUAL "address")
  target_compile_options(lodrt PRIVATE -fsanitize=fuzzer-no-link)
  set_source_files_properties(memory/pool.cc PROPERTIES COMPILE_DEFINITIONS LODRT_ADDRESS_SANITIZER)

  # With all the checks and -O1, clang 14 spends over ten minutes on this file.
  set_source_files_properties(engine/row_program/vector_instructions.cc PROPERTIES
    COMPILE_OPTIONS "-O0;-fno-sanitize=undefined,fuzzer-no-link")

  # RapidJSON 1.1 finds out that its stack is empty by adding to a null pointer.
  set_source_files_properties(api/json_input.cc api/json_outline.cc PROPERTIES
    COMPILE_OPTIONS -fno-sanitize=pointer-overflow)
endif()

# Where the compiler happens to put the product's inner loop is otherwise worth 3% of its speed.
set_source_files_properties(operators/products/narrow_kernels_x86.cc
  operators/products/packed_product.cc
  operators/products/packed_convolution.cc PROPERTIES COMPILE_OPTIONS -falign-loops=64)

# The product keeps its vectors in arrays, which scalable vectors do not allow. The x86 targets
# left out would add build time and no speed.
target_compile_definitions(lodrt PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_AVX3_DL|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV${unchecked_targets})"
  HWY_COMPILE_ALL_ATTAINABLE)

include(proto/proto.cmake)
include(operators/cuda/cuda.cmake)
include(distributed/distributed.cmake)
include(api/package.cmake)
add_subdirectory(runner)
if(LODRT_BUILD_SERVER)
  add_subdirectory(server)
endif()
if(LODRT_BUILD_PYTHON)
  add_subdirectory(python)
endif()
if(LODRT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
