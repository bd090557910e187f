# Finds the compiler and the libraries of the core, or stops with the line that installs them.

include(CheckLanguage)

# The line names every package, so that one install mends whatever else is missing too.
function(stop_for_lack_of dependency)
  set(groups "tools|libraries")
  if(LODRT_BUILD_TESTS)
    string(APPEND groups "|tests")
  endif()
  file(STRINGS ${PROJECT_SOURCE_DIR}/debian-packages.txt lines REGEX "^(${groups}):")
  list(TRANSFORM lines REPLACE "^[a-z]+: " "")
  list(JOIN lines " " packages)
  # CMake does not wrap a line that is indented.
  message(FATAL_ERROR "lodrt needs ${dependency}, which was not found. On Debian or Ubuntu, run:\n"
    "  sudo apt-get install ${packages}\n"
    "Elsewhere, install your system's packages for those. Then build again.")
endfunction()

macro(require_package name)
  find_package(${name} ${ARGN})
  if(NOT ${name}_FOUND)
    stop_for_lack_of(${name})
  endif()
endmacro()

function(require_compiler)
  if(NOT CMAKE_CXX_COMPILER)
    check_language(CXX)
    set(found ${CMAKE_CXX_COMPILER})
    # The cached answer would outlive an install, and it drops any options that $CXX holds.
    unset(CMAKE_CXX_COMPILER CACHE)
    if(NOT found)
      stop_for_lack_of("a C++ compiler")
    endif()
  endif()
endfunction()

require_compiler()
enable_language(CXX)

require_package(Eigen3 3.4 NO_MODULE)
require_package(fmt)
require_package(gflags)
require_package(hwy 1.0)
require_package(nlohmann_json 3.10)
require_package(PkgConfig)
require_package(Protobuf)
require_package(RapidJSON 1.1)
require_package(Threads)
require_package(utf8cpp)
require_package(ZLIB)
if(NOT TARGET protobuf::protoc)
  stop_for_lack_of(protoc)
endif()
pkg_check_modules(glog IMPORTED_TARGET libglog)
if(NOT glog_FOUND)
  stop_for_lack_of(glog)
endif()
pkg_check_modules(utf8proc IMPORTED_TARGET libutf8proc)
if(NOT utf8proc_FOUND)
  stop_for_lack_of(utf8proc)
endif()
