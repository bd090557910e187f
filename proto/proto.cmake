set(proto_outputs ${PROJECT_BINARY_DIR}/proto/program.pb.cc ${PROJECT_BINARY_DIR}/proto/program.pb.h)
add_custom_command(
  OUTPUT ${proto_outputs}
  COMMAND protobuf::protoc --proto_path=${PROJECT_SOURCE_DIR} --cpp_out=${PROJECT_BINARY_DIR}
          proto/program.proto
  DEPENDS ${PROJECT_SOURCE_DIR}/proto/program.proto
  VERBATIM)
target_sources(lodrt PRIVATE ${proto_outputs})

# Messages are read once for each model, so their code is built for a quick build and a small size.
set_source_files_properties(${PROJECT_BINARY_DIR}/proto/program.pb.cc PROPERTIES COMPILE_OPTIONS -O1)
