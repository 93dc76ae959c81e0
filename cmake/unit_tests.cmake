# Each tests/unit/NAME.c is a cmocka program, built as unit/NAME by the target `unit_tests`.
# cmocka is looked for only at link time, so it may be installed after the first build.
add_custom_target(unit_tests)
file(GLOB unit_sources CONFIGURE_DEPENDS tests/unit/*.c)
foreach(source ${unit_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} EXCLUDE_FROM_ALL ${source})
  target_link_libraries(${name} PRIVATE core cmocka)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY unit)
  add_dependencies(unit_tests ${name})
endforeach()
