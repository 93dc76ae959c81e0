# The agent: freestanding code, linked into one flat blob that dowse embeds and copies into traced processes.
enable_language(ASM)
file(GLOB agent_sources CONFIGURE_DEPENDS src/agent/*.c src/agent/*.S)
add_library(agent OBJECT ${agent_sources})
target_compile_options(agent PRIVATE
  -O2 -ffreestanding -fno-builtin -fpie -fvisibility=hidden -fno-stack-protector -fno-sanitize=all -fcf-protection=none
  -fasynchronous-unwind-tables -fno-strict-aliasing -fomit-frame-pointer -mgeneral-regs-only -mno-red-zone
  -U_FORTIFY_SOURCE
  "$<$<COMPILE_LANG_AND_ID:C,GNU>:-mstringop-strategy=unrolled_loop;-mpreferred-stack-boundary=3>"
  "$<$<COMPILE_LANG_AND_ID:C,GNU>:-fno-tree-loop-distribute-patterns;-ffixed-rbp>")

set(agent_script ${CMAKE_SOURCE_DIR}/src/agent/agent.ld)
set(agent_blob ${CMAKE_BINARY_DIR}/agent.bin)
add_custom_command(OUTPUT ${agent_blob} agent.elf
  COMMAND ${CMAKE_LINKER} --eh-frame-hdr -T ${agent_script} -o agent.elf $<TARGET_OBJECTS:agent>
  COMMAND ${CMAKE_OBJCOPY} -O binary -j .text -j .eh_frame -j .eh_frame_hdr agent.elf ${agent_blob}
  DEPENDS agent $<TARGET_OBJECTS:agent> ${agent_script}
  COMMAND_EXPAND_LISTS)
set_source_files_properties(src/engine/inproc/agent_image.c PROPERTIES
  OBJECT_DEPENDS ${agent_blob} COMPILE_DEFINITIONS AGENT_BLOB="${agent_blob}")
