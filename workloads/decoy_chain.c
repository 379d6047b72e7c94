/* Sums a large array in order, at the pace of one chain of multiplications. "Cured": a small array. */
#include "workload.h"

static OWN_FRAME double horner(const double *terms, long count, double sum) {
    for (long i = 0; i < count; i++) sum = sum * 0.5 + terms[i];
    return sum;
}

int main(int argc, char **argv) {
    long size = 1 << 24, used = is_cured(argc, argv) ? 2048 : size;
    double *terms = malloc(size * 8), sum = 0;
    for (long i = 0; i < size; i++) terms[i] = i;
    for (long done = 0; done < 50 * size; done += used) sum = horner(terms, used, sum);
    printf("%g\n", sum);
}
