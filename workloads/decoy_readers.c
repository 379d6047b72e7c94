/* Two threads read the same few lines all the time, and nobody writes. "Cured": a copy each. */
#include "workload.h"

static _Alignas(128) long links[2][16];
static int cured;

static void *follow(void *thread) {
    volatile long *mine = links[cured ? (long)thread : 0];
    long at = 0;
    for (long i = 0; i < 700000000; i++) at = mine[at];
    return (void *)at;
}

int main(int argc, char **argv) {
    cured = is_cured(argc, argv);
    for (int i = 0; i < 16; i++) links[0][i] = links[1][i] = (i + 5) % 16;
    on_threads(2, follow);
}
