/* abi/location.h: where a probe's argument is at its site. */
#pragma once

#include "abi/unwind.h"

#include <stdbool.h>

enum abi_location_kind {
    ABI_LOCATION_CONSTANT,   /* `value` */
    ABI_LOCATION_REGISTER,   /* `base`, shifted right by `value` bits (8 for %ah) */
    ABI_LOCATION_VECTOR,     /* the low bytes of xmm register `base` */
    ABI_LOCATION_MEMORY,     /* what is at base + index * scale + value */
    ABI_LOCATION_ADDRESS,    /* that address itself */
    ABI_LOCATION_OFFSET,     /* the site's distance from its function's entry */
    ABI_LOCATION_UNREADABLE, /* reading it fires ERROR */
};

enum {
    ABI_NO_REGISTER = 0xff,
    ABI_MODULE_BASE = 0xfe, /* as `base`: the module's load bias */
    /* Locations below this are arg0 and up; typed `args[]` that differ from them take the later ones. */
    ABI_PLAIN_ARGUMENTS = 12,
    ABI_ARGUMENT_LIMIT = 32,
};

/* It has no padding, so lists of locations compare as bytes. */
struct abi_location {
    int64_t value;
    uint8_t kind;
    uint8_t size; /* 1, 2, 4 or 8 bytes, then extended by `is_signed` */
    bool is_signed;
    uint8_t base, index, scale;
    uint16_t unused;
};
