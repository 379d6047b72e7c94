/* Copies a large buffer again and again with memcpy. Cured: the same bytes through a small one. */
#include "workload.h"

int main(int argc, char **argv) {
    long size = is_cured(argc, argv) ? 1 << 10 : 128 << 20;
    char *from = memset(malloc(size), 1, size), *to = memset(malloc(size), 2, size);
    for (long moved = 0; moved < 16L << 30; moved += size) {
        memcpy(to, from, size);
        __asm__ volatile("" : : "r"(to), "r"(from) : "memory");
    }
    printf("%d\n", to[argc]);
}
