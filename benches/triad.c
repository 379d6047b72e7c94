/* A triad by STREAM's rules, for the compiler to make the best of. It prints the best of ten passes, in GB/s. */
#include <omp.h>
#include <stdio.h>

#define LENGTH (40L << 20)
double sums[LENGTH], first[LENGTH], second[LENGTH];

int main(void) {
    double least = 1e9;
#pragma omp parallel for
    for (long i = 0; i < LENGTH; i++) sums[i] = first[i] = second[i] = 1;
    for (int pass = 0; pass < 10; pass++) {
        double start = omp_get_wtime();
#pragma omp parallel for
        for (long i = 0; i < LENGTH; i++) sums[i] = first[i] + 3 * second[i];
        double time = omp_get_wtime() - start;
        least = time < least ? time : least;
    }
    printf("%f\n", 24e-9 * LENGTH / least);
}
