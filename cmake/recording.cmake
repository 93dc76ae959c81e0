# The built-in instruments: each file of instruments/ becomes an entry of a table in the binary.
file(GLOB instrument_files CONFIGURE_DEPENDS instruments/*.d)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${instrument_files})
set(instrument_table "")
foreach(path ${instrument_files})
  get_filename_component(id ${path} NAME_WLE)
  file(READ ${path} bytes HEX)
  string(REGEX REPLACE "(..)" "'\\\\x\\1'," bytes "${bytes}")
  string(APPEND instrument_table "{\"${id}\", (const char[]){${bytes}0}},\n")
endforeach()
file(CONFIGURE OUTPUT generated/built_in_instruments.inc CONTENT "${instrument_table}")
set_source_files_properties(src/recording/instrument_library.c PROPERTIES
  INCLUDE_DIRECTORIES ${CMAKE_BINARY_DIR}/generated)

# Its loops run for every field of every event, and only -O3 vectorises them.
set_source_files_properties(src/recording/field.c PROPERTIES COMPILE_OPTIONS -O3)
# A small struct that is stored in pieces and loaded as a vector stalls the CPU.
set_source_files_properties(src/recording/recorder_sink.c src/recording/recorder_packed.c src/recording/writer_track.c PROPERTIES
  COMPILE_OPTIONS -fno-tree-slp-vectorize)
