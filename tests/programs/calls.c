/* Spends nearly all its time in `leaf`, three quarters of it through `heavy`. The argument is milliseconds of CPU. */
#include <stdlib.h>
#include <time.h>

volatile long cells[4096];

__attribute__((noinline)) long leaf(long steps) {
    long sum = 0;
    for (long i = 0; i < steps; i++) sum += cells[i * 7 % 4096] / (i | 1);
    return sum;
}

__attribute__((noinline)) long heavy(void) { return leaf(30000) + 1; }

__attribute__((noinline)) long light(void) { return leaf(10000) + 1; }

int main(int count, char **words) {
    while (clock() < (count > 1 ? atol(words[1]) : 300) * (CLOCKS_PER_SEC / 1000)) cells[0] = heavy() + light();
}
