// Sorts small arrays of random numbers. Cured: always the same array, which the predictor learns.
#include "workload.h"
#include <algorithm>

int main(int argc, char **argv) {
    const bool cured = is_cured(argc, argv);
    uint32_t values[200];
    uint64_t total = 0;
    for (long round = 0; round < 250000; round++) {
        for (int i = 0; i < 200; i++) values[i] = mix((cured ? 0 : round * 200) + i);
        std::sort(values, values + 200);
        total += values[round % 200];
    }
    printf("%lu\n", total);
}
