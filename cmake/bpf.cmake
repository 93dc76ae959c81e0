# The kernel engine: libbpf, and the routines of src/bpf/runtime joined into one text that dowse embeds.
find_library(bpf_path bpf REQUIRED)
target_link_libraries(core PUBLIC ${bpf_path})

file(GLOB routine_files CONFIGURE_DEPENDS src/bpf/runtime/*.routines)
set(runtime_text ${CMAKE_BINARY_DIR}/runtime.routines)
add_custom_command(OUTPUT ${runtime_text}
  COMMAND ${CMAKE_COMMAND} -E cat ${routine_files} > ${runtime_text}
  DEPENDS ${routine_files})
set_source_files_properties(src/bpf/syntax.c PROPERTIES
  OBJECT_DEPENDS ${runtime_text} COMPILE_DEFINITIONS EBPF_RUNTIME_PATH="${runtime_text}")
