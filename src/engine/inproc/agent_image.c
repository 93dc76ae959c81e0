#include "engine/inproc/agent_image.h"

__asm__(".pushsection .rodata\n"
        ".balign 16\n"
        "agent_blob: .incbin \"" AGENT_BLOB "\"\n"
        "agent_blob_end:\n"
        ".popsection\n");

extern const char agent_blob[] __attribute__((visibility("hidden"), aligned(16)));
extern const char agent_blob_end[] __attribute__((visibility("hidden")));

const struct abi_agent_header *agent_image(void) {
    return (const struct abi_agent_header *)agent_blob;
}

size_t agent_image_size(void) {
    return (uintptr_t)agent_blob_end - (uintptr_t)agent_blob;
}
