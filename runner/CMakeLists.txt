file(GLOB runner_sources CONFIGURE_DEPENDS *.cc)
add_executable(lodrt-run ${runner_sources})
target_link_libraries(lodrt-run PRIVATE lodrt nlohmann_json::nlohmann_json)
