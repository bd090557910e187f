foreach(schema program fluid)
  set(stem ${PROJECT_BINARY_DIR}/proto/${schema}.pb)
  add_custom_command(
    OUTPUT ${stem}.cc ${stem}.h
    COMMAND protobuf::protoc --proto_path=${PROJECT_SOURCE_DIR} --cpp_out=${PROJECT_BINARY_DIR}
            proto/${schema}.proto
    DEPENDS ${PROJECT_SOURCE_DIR}/proto/${schema}.proto
    VERBATIM)
  target_sources(lodrt PRIVATE ${stem}.cc ${stem}.h)

  # Messages are read once for each model, so their code is built for a quick build and a small size.
  set_source_files_properties(${stem}.cc PROPERTIES COMPILE_OPTIONS -O1)
endforeach()
