/* Two threads map, touch and unmap a buffer for each item, and so wait for each other in the kernel.
 * Cured: each keeps its buffer. */
#include "workload.h"
#include <sys/mman.h>

enum { ITEMS = 12000, BYTES = 16 << 12 };
static int cured;

static void *convert(void *unused) {
    volatile char *buffer = NULL;
    for (int item = 0; item < ITEMS; item++) {
        if (!buffer) buffer = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        for (int offset = 0; offset < BYTES; offset += 4096) buffer[offset] = churn(item, 100);
        if (!cured) munmap((void *)buffer, BYTES), buffer = NULL;
    }
    return unused;
}

int main(int argc, char **argv) { cured = is_cured(argc, argv), on_threads(2, convert); }
