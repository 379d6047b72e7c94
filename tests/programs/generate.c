/* Runs generated code, and then puts hotter code into the same page, as a JIT compiler does. */
#include <string.h>
#include <sys/mman.h>
#include <time.h>

typedef unsigned long Loop(unsigned long);

__attribute__((noinline)) static unsigned long mix(unsigned long x) {
    for (unsigned long i = 3; i < 20000; i++) x ^= (x << 7) + i;
    return x;
}

__attribute__((noinline)) static unsigned long divide(unsigned long x) {
    for (unsigned long i = 3; i < 20000; i++) x = (x | 1ul << 62) / i + i;
    return x;
}

static void run_copy(Loop *loop, char *place, double until) {
    memcpy(place, loop, 256);
    __builtin___clear_cache(place, place + 256);
    while (clock() < until * CLOCKS_PER_SEC) ((Loop *)place)(1);
}

int main(void) {
    char *page = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    run_copy(mix, page, 0.15);
    run_copy(divide, page + 2048, 1.0);
}
