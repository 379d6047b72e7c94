/* Walks a large array, with much arithmetic on each element. "Cured": a small array. */
#include "workload.h"

int main(int argc, char **argv) {
    long size = 1 << 23, mask = is_cured(argc, argv) ? 1023 : size - 1;
    double *values = memset(malloc(size * 8), 0, size * 8), sum = 0;
    for (long i = 0; i < 40 * size; i++) {
        double x = values[i & mask];
        for (int term = 0; term < 12; term++) x = x * x * 0.25 + 0.5;
        sum += x;
    }
    printf("%g\n", sum);
}
