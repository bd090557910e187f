# The build that runs on emulated Arm. Compiling takes nearly all of its time, so only the products
# are optimized, and the headers that most files need are parsed once.

target_compile_options(lodrt PRIVATE -O0)
target_compile_options(lodrt-run PRIVATE -O0)
target_precompile_headers(lodrt PRIVATE
  <algorithm> <array> <cmath> <filesystem> <mutex> <numeric> <set> <unordered_map> <fmt/ranges.h>
  ${PROJECT_SOURCE_DIR}/framework/ir/builder.h
  ${PROJECT_SOURCE_DIR}/framework/ir/op_registry.h
  ${PROJECT_SOURCE_DIR}/framework/runtime/kernel.h)

set_source_files_properties(
  ${PROJECT_SOURCE_DIR}/operators/products/narrow_kernels_arm.cc
  ${PROJECT_SOURCE_DIR}/operators/products/packed_product.cc
  TARGET_DIRECTORY lodrt PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
set_source_files_properties(
  ${PROJECT_BINARY_DIR}/proto/fluid.pb.cc ${PROJECT_BINARY_DIR}/proto/program.pb.cc
  TARGET_DIRECTORY lodrt PROPERTIES COMPILE_OPTIONS -O0)

file(GLOB kernel_tests CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/operators/products/*_test.cc)
add_executable(lodrt_kernel_tests ${kernel_tests})
target_link_libraries(lodrt_kernel_tests PRIVATE lodrt GTest::gtest_main)
target_compile_options(lodrt_kernel_tests PRIVATE -O0)
