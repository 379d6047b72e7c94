/* An OpenMP loop that does two operations for every three numbers that it moves. */
#include <stdlib.h>

enum { LENGTH = 20000000, PASSES = 80 };

int main(void) {
    double *sums = calloc(LENGTH, sizeof *sums), *left = malloc(LENGTH * sizeof *left), *right = malloc(LENGTH * sizeof *right);
#pragma omp parallel for
    for (int i = 0; i < LENGTH; i++) left[i] = right[i] = i;
    for (int pass = 0; pass < PASSES; pass++) {
#pragma omp parallel for
        for (int i = 0; i < LENGTH; i++) sums[i] = left[i] + 3 * right[i];
    }
    return sums[7] != 28;
}
