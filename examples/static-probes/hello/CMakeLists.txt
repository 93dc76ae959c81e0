cmake_minimum_required(VERSION 3.13)
project(hello C)

find_program(DTRACE NAMES dowse dtrace)
add_custom_command(OUTPUT probes.h DEPENDS probes.d
  COMMAND ${DTRACE} -h -s ${CMAKE_CURRENT_SOURCE_DIR}/probes.d -o probes.h)

add_executable(hello hello.c probes.h)
target_include_directories(hello PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
