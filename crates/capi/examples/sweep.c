/* Regions in an OpenMP program. Run it under `stallscope stat` or `stallscope diagnose`.
 *   cc -O2 -g -fopenmp sweep.c $(pkg-config --cflags --libs stallscope) -o sweep */
#include <stallscope.h>
#include <stdio.h>
#include <stdlib.h>

enum { LENGTH = 1 << 24, STEPS = 20 };

int main(void) {
    double *grid = malloc(LENGTH * sizeof *grid), sum = 0;
#pragma omp parallel reduction(+ : sum)
    {
        stallscope_region_begin("fill");
#pragma omp for nowait
        for (int i = 0; i < LENGTH; i++) grid[i] = i;
        stallscope_region_end("fill");

        for (int step = 0; step < STEPS; step++) {
#pragma omp barrier
            stallscope_region_begin("step");
            stallscope_region_begin("scale");
#pragma omp for nowait
            for (int i = 0; i < LENGTH; i++) grid[i] *= 0.999;
            stallscope_region_end("scale");
            stallscope_region_begin("divide");
            for (int i = 1; i < 2000000; i++) sum = 1 / (sum + i);
            stallscope_region_end("divide");
            stallscope_region_end("step");
        }
    }
    printf("%g\n", sum + grid[1]);
    free(grid);
    return 0;
}
