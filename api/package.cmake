# What `cmake --install` gives a program that embeds lodrt: the library, the two public headers, and
# the package for find_package(lodrt).

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set_source_files_properties(api/c_api.cc PROPERTIES
  COMPILE_DEFINITIONS LODRT_VERSION="${PROJECT_VERSION}")

# Installs the headers and the package, for a library that is installed in `library_folder`. The
# wheel calls it too. Further arguments go to install().
function(install_package library_folder include_folder package_folder)
  set(made ${PROJECT_BINARY_DIR}/api/${package_folder})
  configure_package_config_file(${PROJECT_SOURCE_DIR}/api/lodrt-config.cmake.in
    ${made}/lodrt-config.cmake
    INSTALL_DESTINATION ${package_folder} PATH_VARS library_folder include_folder)
  write_basic_package_version_file(${made}/lodrt-config-version.cmake COMPATIBILITY AnyNewerVersion)
  install(FILES ${PROJECT_SOURCE_DIR}/api/lodrt.h ${PROJECT_SOURCE_DIR}/api/lodrt.hpp
    DESTINATION ${include_folder} ${ARGN})
  install(FILES ${made}/lodrt-config.cmake ${made}/lodrt-config-version.cmake
    DESTINATION ${package_folder} ${ARGN})
endfunction()

install(TARGETS lodrt LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
if(TARGET lodrt_cuda)
  install(TARGETS lodrt_cuda LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
install_package(${CMAKE_INSTALL_LIBDIR} ${CMAKE_INSTALL_INCLUDEDIR}
  ${CMAKE_INSTALL_LIBDIR}/cmake/lodrt)
