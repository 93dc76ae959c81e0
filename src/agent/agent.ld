/* One read-only blob that starts with its header. The distances are those of abi/region.h, which header.c checks. */
SECTIONS {
    . = 0;
    agent_region = .;
    .text : { KEEP(*(.header)) *(.text .text.*) *(.rodata .rodata.*) }
    .eh_frame : { *(.eh_frame) LONG(0) }
    .eh_frame_hdr : { agent_frame_index = .; *(.eh_frame_hdr) }
    .data : { *(.data .data.* .bss .bss.* .got .got.*) }
    .rela : { *(.rela.*) }
    agent_config = agent_region + 16M;
    agent_sites = agent_config + CONFIG_SITES;
    agent_process = agent_config + 656K;
    agent_pending = agent_process + 672K;
    agent_shared = agent_config + 6M;
    /DISCARD/ : { *(.note.* .comment) }
}
ASSERT(ADDR(.eh_frame_hdr) + SIZEOF(.eh_frame_hdr) <= 128K, "the agent overlaps the compiled clauses")
ASSERT(SIZEOF(.data) == 0 && SIZEOF(.rela) == 0, "the agent has writable data or relocations")
