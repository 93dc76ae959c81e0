/* engine/inproc/agent_image.h: the agent's machine code, as built into dowse. */
#pragma once

#include "abi/region.h"

#include <stddef.h>

const struct abi_agent_header *agent_image(void);
size_t agent_image_size(void);
