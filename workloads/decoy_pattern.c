/* A branch that goes both ways, in a pattern that the predictor learns. "Cured": in two long runs. */
#include "workload.h"

static OWN_FRAME long walk(const char *turns, long count) {
    long position = 0;
    for (long i = 0; i < count; i++) {
        if (turns[i]) { position += i; __asm__ volatile("nop"); }
        else { position ^= 5; __asm__ volatile(""); }
    }
    return position;
}

int main(int argc, char **argv) {
    static char turns[8192];
    long total = 0;
    for (int i = 0; i < 8192; i++) turns[i] = is_cured(argc, argv) ? i < 4096 : i % 4 < 2;
    for (int round = 0; round < 180000; round++) total += walk(turns, 8192);
    printf("%ld\n", total);
}
