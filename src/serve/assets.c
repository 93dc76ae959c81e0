#include "serve/assets.h"

#include "base/text.h"

/* scripts/build-page writes a line ASSET(NUMBER, "NAME", "PATH") for each file. */
#define ASSET(number, name, path)                                                                                      \
    __asm__(".pushsection .rodata\n"                                                                                   \
            "asset_" #number ": .incbin \"" path "\"\n"                                                                \
            "asset_end_" #number ":\n"                                                                                 \
            ".popsection\n");                                                                                          \
    extern const char asset_##number[] __attribute__((visibility("hidden")));                                          \
    extern const char asset_end_##number[] __attribute__((visibility("hidden")));
#include PAGE_ASSETS
#undef ASSET

#define ASSET(number, name, path) {name, asset_##number, asset_end_##number},
static const struct asset assets[] = {
#include PAGE_ASSETS
    {NULL, NULL, NULL},
};

const struct asset *asset_named(const char *name) {
    for (const struct asset *asset = assets; asset->name; asset++)
        if (string_equals(asset->name, name))
            return asset;
    return NULL;
}

const char *asset_type(const struct asset *asset) {
    static const struct {
        const char *ending, *type;
    } types[] = {
        {".html", "text/html; charset=utf-8"},
        {".js", "text/javascript; charset=utf-8"},
        {".css", "text/css; charset=utf-8"},
        {".svg", "image/svg+xml"},
        {".woff2", "font/woff2"},
    };
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (string_ends_with(asset->name, types[i].ending))
            return types[i].type;
    return "application/octet-stream";
}
