# What `cmake --install` gives a program that embeds lodrt: the library, the two public headers, and
# the package for find_package(lodrt).

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set_source_files_properties(api/c_api.cc PROPERTIES
  COMPILE_DEFINITIONS LODRT_VERSION="${PROJECT_VERSION}")

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/lodrt)
configure_package_config_file(api/lodrt-config.cmake.in api/lodrt-config.cmake
  INSTALL_DESTINATION ${package_folder} PATH_VARS CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_INCLUDEDIR)
write_basic_package_version_file(api/lodrt-config-version.cmake COMPATIBILITY AnyNewerVersion)

install(TARGETS lodrt LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
if(TARGET lodrt_cuda)
  install(TARGETS lodrt_cuda LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
install(FILES api/lodrt.h api/lodrt.hpp DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES ${PROJECT_BINARY_DIR}/api/lodrt-config.cmake
  ${PROJECT_BINARY_DIR}/api/lodrt-config-version.cmake DESTINATION ${package_folder})
