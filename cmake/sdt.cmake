# `dowse -h` copies part of sys/sdt.h into each header that it writes.
set(sdt_header ${PROJECT_SOURCE_DIR}/include/sys/sdt.h)
set_source_files_properties(src/sdt/header.c PROPERTIES
  OBJECT_DEPENDS ${sdt_header} COMPILE_DEFINITIONS SDT_HEADER="${sdt_header}")
# In include/sys it would hide SystemTap's from every build on the machine.
install(FILES ${sdt_header} DESTINATION include/dowse/sys)
