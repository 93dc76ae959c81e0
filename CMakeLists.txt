cmake_minimum_required(VERSION 3.22)
project(dowse VERSION 0.1.0 LANGUAGES C)

option(DOWSE_WERROR "Treat warnings as errors" OFF)
option(DOWSE_SANITIZE "Build dowse itself with ASan and UBSan" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_options(-Wall -Wextra $<$<BOOL:${DOWSE_WERROR}>:-Werror>)
include_directories(src)

# Flags for code that runs in dowse. The agent, which runs in the traced program, takes none of them.
add_library(hosted INTERFACE)
target_compile_definitions(hosted INTERFACE _GNU_SOURCE)
if(DOWSE_SANITIZE)
  target_compile_options(hosted INTERFACE -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_link_options(hosted INTERFACE -fsanitize=address,undefined)
endif()

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.c)
list(FILTER core_sources EXCLUDE REGEX "/src/(agent|cli|cprobe/runtime)/")
add_library(core STATIC ${core_sources})
target_link_libraries(core PUBLIC hosted)
foreach(library Zydis dw elf iberty lzma zstd)
  find_library(${library}_path ${library} REQUIRED)
  target_link_libraries(core PUBLIC ${${library}_path})
endforeach()
target_link_libraries(core PUBLIC m)

file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.c)
add_executable(dowse ${cli_sources})
target_compile_definitions(dowse PRIVATE DOWSE_VERSION="${PROJECT_VERSION}")
target_link_libraries(dowse PRIVATE core)

# Each part that needs more than compiling its sources has a file here.
file(GLOB parts CONFIGURE_DEPENDS cmake/*.cmake)
foreach(part ${parts})
  include(${part})
endforeach()
