require_package(GTest)
if(NOT TARGET GTest::gmock)
  stop_for_lack_of(GoogleMock)
endif()

if(CMAKE_CROSSCOMPILING)
  include(arm/arm.cmake)
  return()
endif()

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *_test.cc)
add_executable(lodrt_tests ${test_sources})
target_link_libraries(lodrt_tests PRIVATE lodrt GTest::gmock GTest::gtest_main)
target_compile_definitions(lodrt_tests PRIVATE LODRT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# The tests spend their time in the library, and build in half the time unoptimized.
target_compile_options(lodrt_tests PRIVATE -O0)

add_subdirectory(fuzz)

if(LODRT_SANITIZER STREQUAL "thread")
  # A test that starts threads has the word in its name.
  set(test_filter --gtest_filter=*Thread*-Emulated/*)
elseif(LODRT_SANITIZER)
  # The emulation switches stacks, which the sanitizers cannot follow.
  set(test_filter --gtest_filter=-Emulated/*)
else()
  add_subdirectory(cuda_emulation)
endif()

add_test(NAME lodrt_tests COMMAND lodrt_tests --gtest_brief=1 ${test_filter})
set_tests_properties(lodrt_tests PROPERTIES
  ENVIRONMENT_MODIFICATION LD_LIBRARY_PATH=path_list_prepend:${CMAKE_CURRENT_BINARY_DIR}/cuda_emulation)

foreach(operator minimum maximum)
  add_test(NAME ${operator}_of_tuples_does_not_compile COMMAND ${CMAKE_CXX_COMPILER}
    -std=c++20 -fsyntax-only -I${PROJECT_SOURCE_DIR} -DOPERATOR=${operator}
    -x c++ ${CMAKE_CURRENT_SOURCE_DIR}/operators/primitives/tuple_misuse.in)
  set_tests_properties(${operator}_of_tuples_does_not_compile PROPERTIES
    PASS_REGULAR_EXPRESSION "error: static.assert[^\n]*use elementwise_${operator}")
endforeach()
