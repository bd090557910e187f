# `make fuzz` builds the target `fuzzers`, which links only with LODRT_SANITIZER=address. Other
# builds define it too, so that clang-tidy finds these files' commands.

add_library(fuzz_support STATIC EXCLUDE_FROM_ALL message_mutator.cc support.cc)
target_link_libraries(fuzz_support PUBLIC protobuf::libprotobuf lodrt)
target_compile_definitions(fuzz_support PUBLIC LODRT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

set(schemas ${CMAKE_CURRENT_BINARY_DIR}/schemas.pb)
set(schema_files ${PROJECT_SOURCE_DIR}/proto/program.proto ${PROJECT_SOURCE_DIR}/proto/fluid.proto)
add_custom_command(OUTPUT ${schemas} DEPENDS ${schema_files} VERBATIM
  COMMAND protobuf::protoc --proto_path=${PROJECT_SOURCE_DIR} -o${schemas} ${schema_files})
set_source_files_properties(message_mutator.cc PROPERTIES
  COMPILE_DEFINITIONS LODRT_SCHEMAS="${schemas}")

# The targets spend their time in the library, and build in half the time unoptimized.
target_compile_options(fuzz_support PUBLIC -O0)

add_executable(make_seeds EXCLUDE_FROM_ALL make_seeds.cc)
target_link_libraries(make_seeds PRIVATE fuzz_support nlohmann_json::nlohmann_json)

add_custom_target(fuzzers DEPENDS ${schemas})
add_dependencies(fuzzers make_seeds)
set(targets model program fluid json_lines)
if(LODRT_BUILD_SERVER)
  list(APPEND targets request)
endif()
foreach(target IN LISTS targets)
  add_executable(${target}_fuzzer EXCLUDE_FROM_ALL ${target}_fuzzer.cc)
  target_link_libraries(${target}_fuzzer PRIVATE fuzz_support)
  target_link_options(${target}_fuzzer PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers ${target}_fuzzer)
endforeach()
if(LODRT_BUILD_SERVER)
  target_link_libraries(request_fuzzer PRIVATE lodrt_server)
endif()
