find_program(PROTOC protoc REQUIRED)
find_program(GRPC_PLUGIN grpc_cpp_plugin REQUIRED)

set(stem ${BRAZIER_GENERATED}/proto/uplink)
set(foreign ${BRAZIER_GENERATED}/proto/pyroscope)
set(protoc ${PROTOC} -I${PROJECT_SOURCE_DIR} --cpp_out=${BRAZIER_GENERATED})
add_custom_command(
  OUTPUT ${stem}.pb.cc ${stem}.pb.h ${stem}.grpc.pb.cc ${stem}.grpc.pb.h
  DEPENDS uplink.proto
  COMMAND ${protoc} --grpc_out=${BRAZIER_GENERATED} --plugin=protoc-gen-grpc=${GRPC_PLUGIN}
          ${CMAKE_CURRENT_SOURCE_DIR}/uplink.proto)
add_custom_command(
  OUTPUT ${foreign}.pb.cc ${foreign}.pb.h
  DEPENDS pyroscope.proto
  COMMAND ${protoc} ${CMAKE_CURRENT_SOURCE_DIR}/pyroscope.proto)
add_custom_target(proto_headers DEPENDS ${stem}.pb.h ${stem}.grpc.pb.h ${foreign}.pb.h)
add_dependencies(generated proto_headers)

set(sources ${stem}.pb.cc ${stem}.grpc.pb.cc ${foreign}.pb.cc)
brazier_library(proto base dep::grpc dep::openssl)
target_sources(proto PRIVATE ${sources})
add_dependencies(proto proto_headers)
set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS "-w;-g0")
