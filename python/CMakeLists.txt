require_package(Python 3.10 COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
if(NOT nanobind_ROOT)
  message(FATAL_ERROR "The bindings need nanobind, which was not found. With pip 25.1 or later, run:\n"
    "  ${Python_EXECUTABLE} -m pip install --group ${PROJECT_SOURCE_DIR}/pyproject.toml:build")
endif()
find_package(nanobind CONFIG REQUIRED)

file(GLOB binding_sources CONFIGURE_DEPENDS src/*.cc)
nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN lodrt ${binding_sources})
target_link_libraries(_core PRIVATE lodrt)
add_dependencies(_core lodrt ${rank_libraries})
target_compile_definitions(_core PRIVATE LODRT_VERSION="${PROJECT_VERSION}")

# A RUNPATH would hide the interpreter's own RPATH. Under conda we would then load the system's
# libstdc++, which may be too old for a PyTorch that is imported after us.
target_link_options(_core PRIVATE LINKER:--disable-new-dtags)

# The wheel holds one liblodrt.so, beside the extension. The programs go to a bin folder, and reach
# the libraries by the path from there to the packages. That is this Python's or, as a wheel goes
# elsewhere, that of pip's --target, of a virtual environment or --user, of Fedora, or of Debian.
# Only a build of the wheel asks for this component.
if(SKBUILD)
  execute_process(COMMAND ${Python_EXECUTABLE} -c
    "import os, sysconfig as s; print(os.path.relpath(s.get_path('platlib'), s.get_path('scripts')))"
    OUTPUT_VARIABLE packages OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set_target_properties(_core PROPERTIES INSTALL_RPATH "$ORIGIN")
  set(python python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR})
  list(APPEND packages
    .. ../lib/${python}/site-packages ../lib64/${python}/site-packages ../lib/${python}/dist-packages)
  list(TRANSFORM packages REPLACE ".+" "$ORIGIN/\\0/lodrt")
  install(TARGETS _core lodrt LIBRARY DESTINATION lodrt COMPONENT python EXCLUDE_FROM_ALL)
  if(TARGET lodrt_cuda)
    add_dependencies(_core lodrt_cuda)
    install(TARGETS lodrt_cuda LIBRARY DESTINATION lodrt COMPONENT python EXCLUDE_FROM_ALL)
  endif()
  foreach(library IN LISTS rank_libraries)
    install(TARGETS ${library} LIBRARY DESTINATION lodrt COMPONENT python EXCLUDE_FROM_ALL)
  endforeach()
  set(programs lodrt-run)
  if(LODRT_BUILD_SERVER)
    list(APPEND programs lodrt-serve)
    add_dependencies(_core lodrt-serve)
    install(TARGETS lodrt_server LIBRARY DESTINATION lodrt COMPONENT python EXCLUDE_FROM_ALL)
  endif()
  set_target_properties(${programs} PROPERTIES INSTALL_RPATH "${packages}")
  install(TARGETS ${programs} RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR}
    COMPONENT python EXCLUDE_FROM_ALL)
  install_package(lodrt lodrt/include lodrt/cmake COMPONENT python EXCLUDE_FROM_ALL)
endif()
