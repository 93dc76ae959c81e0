// Debian's stb libraries at work: an image goes through three formats, and numbers through a formatter and a map.
// build: gcc -O2 $SRC -o $OUT -lm
#define STB_DS_IMPLEMENTATION
#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STB_SPRINTF_IMPLEMENTATION
#include <stb/stb_ds.h>
#include <stb/stb_image.h>
#include <stb/stb_image_write.h>
#include <stb/stb_sprintf.h>

enum { SIDE = 8, CHANNELS = 3 };

static unsigned char *file;

static void append(void *unused, void *bytes, int size) {
    (void)unused;
    memcpy(arraddnptr(file, size), bytes, (size_t)size);
}

static long read_back(void) {
    int width, height, channels;
    unsigned char *pixels = stbi_load_from_memory(file, (int)arrlen(file), &width, &height, &channels, 4);
    long sum = 0;
    for (int i = 0; pixels && i < width * height * 4; i++)
        sum += pixels[i];
    stbi_image_free(pixels);
    arrfree(file);
    return sum;
}

int main(void) {
    unsigned char pixels[SIDE * SIDE * CHANNELS];
    char text[100];
    for (size_t i = 0; i < sizeof(pixels); i++)
        pixels[i] = (unsigned char)(i * i / 7);
    stbi_write_png_to_func(append, NULL, SIDE, SIDE, CHANNELS, pixels, 0);
    long png = read_back();
    stbi_write_jpg_to_func(append, NULL, SIDE, SIDE, CHANNELS, pixels, 80);
    long jpeg = read_back();
    stbi_write_bmp_to_func(append, NULL, SIDE, SIDE, CHANNELS, pixels);
    stbsp_snprintf(text, sizeof(text), "%ld %lx %'ld %.7g %s", png, jpeg, read_back(), 1.0 / 3, "ok");
    puts(text);
}
