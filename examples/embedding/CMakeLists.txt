cmake_minimum_required(VERSION 3.22)
project(sums LANGUAGES C CXX)

find_package(lodrt 0.1 REQUIRED)

add_executable(sums_c sums.c)
target_compile_features(sums_c PRIVATE c_std_99)
target_link_libraries(sums_c PRIVATE lodrt::lodrt)

add_executable(sums_cpp sums.cc)
target_compile_features(sums_cpp PRIVATE cxx_std_17)
target_link_libraries(sums_cpp PRIVATE lodrt::lodrt)
