file(GLOB runner_sources CONFIGURE_DEPENDS *.cc)
add_executable(lodrt-run ${runner_sources})

# It must load no library of ours but the core. auditwheel would hide a program that needs one of
# the copied libraries behind a Python script.
target_link_libraries(lodrt-run PRIVATE lodrt fmt::fmt-header-only)
target_link_options(lodrt-run PRIVATE LINKER:--as-needed)
