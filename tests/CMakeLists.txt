find_package(GTest REQUIRED)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *_test.cc)
add_executable(lodrt_tests ${test_sources})
target_link_libraries(lodrt_tests PRIVATE lodrt GTest::gmock GTest::gtest_main)
target_compile_definitions(lodrt_tests PRIVATE LODRT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# The tests spend their time in the library, and build in half the time unoptimized.
target_compile_options(lodrt_tests PRIVATE -O0)

add_test(NAME lodrt_tests COMMAND lodrt_tests --gtest_brief=1)
