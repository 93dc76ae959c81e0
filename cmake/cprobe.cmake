# Probes in C: the library that is loaded into programs. dowse embeds it, with aprobe.h and the predefined probes.
enable_language(ASM)
file(GLOB cprobe_sources CONFIGURE_DEPENDS src/cprobe/runtime/*.c src/cprobe/runtime/*.S)
add_library(cprobe_runtime MODULE ${cprobe_sources})
target_include_directories(cprobe_runtime PRIVATE include)
target_compile_definitions(cprobe_runtime PRIVATE _GNU_SOURCE)
target_compile_options(cprobe_runtime PRIVATE
  -O2 -fvisibility=hidden -fno-strict-aliasing -fno-builtin -fno-stack-protector -fno-sanitize=all -fcf-protection=none
  -fno-plt -U_FORTIFY_SOURCE "$<$<COMPILE_LANG_AND_ID:C,GNU>:-fno-tree-loop-distribute-patterns>")
target_link_options(cprobe_runtime PRIVATE -fno-sanitize=all -Wl,-z,now,-z,nodelete,-z,defs,--strip-debug)
target_link_libraries(cprobe_runtime PRIVATE ${CMAKE_DL_LIBS} pthread)
list(FILTER cprobe_sources EXCLUDE REGEX "/(errors\\.c|gates\\.S)$")
set_source_files_properties(${cprobe_sources} PROPERTIES COMPILE_OPTIONS -mgeneral-regs-only)

set(cprobe_library ${CMAKE_BINARY_DIR}/libcprobe_runtime.so)
file(GLOB cprobe_texts include/aprobe.h src/cprobe/predefined/*)
file(GLOB cprobe_users CONFIGURE_DEPENDS src/cprobe/*.c tests/fuzz/fuzz_cprobe.c)
set_source_files_properties(${cprobe_users} PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/include)
set_source_files_properties(src/cprobe/embedded.c PROPERTIES
  OBJECT_DEPENDS "${cprobe_library};${cprobe_texts}"
  COMPILE_DEFINITIONS "RUNTIME_LIBRARY=\"${cprobe_library}\";PROJECT_ROOT=\"${PROJECT_SOURCE_DIR}\"")
install(FILES include/aprobe.h DESTINATION include)
