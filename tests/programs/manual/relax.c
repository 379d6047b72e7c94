/* relax SECONDS: has the functions that the manual's examples name. */
#include <stdlib.h>
#include <time.h>

static volatile char grid[2][4096];

__attribute__((noinline)) static void memcpy(volatile char *to, volatile char *from) {
    for (int i = 0; i < 4096; i++) to[i] = from[i];
}

__attribute__((noinline)) void relax(void) {
    for (int i = 1; i < 4095; i++) grid[1][i] = (grid[0][i - 1] + grid[0][i + 1]) / 2;
    memcpy(grid[0], grid[1]);
}

int main(int argc, char **argv) {
    while (argc > 1 && clock() < atof(argv[1]) * CLOCKS_PER_SEC)
        for (int i = 0; i < 50; i++) relax();
}
