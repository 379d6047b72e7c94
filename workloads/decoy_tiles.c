/* Covers a large array, but reuses each tile many times. "Cured": one tile alone, which gains nothing. */
#include "workload.h"

static OWN_FRAME void smooth(float *tile, long length) {
    for (long i = 0; i < length; i++) tile[i] = tile[i] * 0.5f + 1;
}

int main(int argc, char **argv) {
    long size = 16 << 20, tile = 4096;
    float *image = memset(malloc(size * 4), 0, size * 4);
    for (long at = 0; at < size; at += tile)
        for (int pass = 0; pass < 600; pass++) smooth(image + (is_cured(argc, argv) ? 0 : at), tile);
    printf("%g\n", image[argc]);
}
