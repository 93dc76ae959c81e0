# Each tests/fuzz/NAME.c is a libFuzzer program, built as fuzz/NAME by the target `fuzzers`. They need a build folder
# of their own, since all of dowse is instrumented for them:
#   cmake -S . -B build/fuzzing -G Ninja -DCMAKE_C_COMPILER=clang -DDOWSE_FUZZ=ON && ninja -C build/fuzzing fuzzers
# In any other build the target only compiles them, so that they do not rot.
option(DOWSE_FUZZ "Build the libFuzzer targets, with ASan and UBSan; needs clang" OFF)

if(DOWSE_FUZZ)
  if(NOT CMAKE_C_COMPILER_ID STREQUAL Clang)
    message(FATAL_ERROR "DOWSE_FUZZ needs clang: add -DCMAKE_C_COMPILER=clang in a new build folder")
  endif()
  target_compile_definitions(hosted INTERFACE FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
  target_compile_options(hosted INTERFACE -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
  target_link_options(hosted INTERFACE -fsanitize=address,undefined)
endif()

add_custom_target(fuzzers)
file(GLOB fuzz_sources CONFIGURE_DEPENDS tests/fuzz/*.c)
foreach(source ${fuzz_sources})
  get_filename_component(name ${source} NAME_WE)
  if(DOWSE_FUZZ)
    add_executable(${name} EXCLUDE_FROM_ALL ${source})
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY fuzz)
  else()
    add_library(${name} OBJECT EXCLUDE_FROM_ALL ${source})
  endif()
  target_link_libraries(${name} PRIVATE core)
  add_dependencies(fuzzers ${name})
endforeach()
