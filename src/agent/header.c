/* agent/header.c: the struct abi_agent_header that starts the agent. */
#include "agent/agent.h"

_Static_assert(ABI_CONFIG_AT == 16 << 20 && ABI_PROCESS_AT - ABI_CONFIG_AT == 656 << 10 &&
                   ABI_PENDING_AT - ABI_PROCESS_AT == 672 << 10 && ABI_SHARED_AT - ABI_CONFIG_AT == 6 << 20 &&
                   ABI_CLAUSES_AT == 128 << 10,
               "as in agent.ld");

#define ENTRY_POINT(constant, name, ...) ".long agent_" #name " - header\n"

__asm__(".section .header, \"ax\"\n"
        "header: .zero 32\n" ABI_ENTRY_POINTS(ENTRY_POINT) ABI_SUBROUTINES(ENTRY_POINT) ".text\n");
