# The server is a library, and lodrt-serve only calls it. auditwheel would hide a program that
# needs one of the copied libraries, such as glog, behind a Python script.

file(GLOB_RECURSE server_sources CONFIGURE_DEPENDS *.cc)
list(FILTER server_sources EXCLUDE REGEX "/main.cc$")
add_library(lodrt_server SHARED ${server_sources})
target_link_libraries(lodrt_server
  PUBLIC lodrt
  PRIVATE Boost::headers gflags PkgConfig::glog Threads::Threads)
target_compile_options(lodrt_server PRIVATE -fno-semantic-interposition)
target_link_options(lodrt_server PRIVATE LINKER:-Bsymbolic-functions)
set_target_properties(lodrt_server PROPERTIES INSTALL_RPATH "$ORIGIN")

if(LODRT_SANITIZER STREQUAL "address")
  target_compile_options(lodrt_server PRIVATE -fsanitize=fuzzer-no-link)
endif()

add_executable(lodrt-serve main.cc)
target_link_libraries(lodrt-serve PRIVATE lodrt_server)
target_link_options(lodrt-serve PRIVATE LINKER:--as-needed)
