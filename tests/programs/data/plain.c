/* Each mode reads one of several neighbouring arrays at scattered places, in another of C's ways to reach it. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define OWN_FRAME __attribute__((noinline))
#define SCATTERED(i, count) ((uint64_t)(i) * (i) * 0x9e3779b97f4a7c15 >> 20) % (count)
enum { COUNT = 1 << 22, STEPS = 30000000 };

struct cell { float heat, salt; long owner; };
struct mesh { long count; double *before; struct cell *cells; double *after; };
struct node { long weight; struct node *next; char rest[48]; };

static long tally[COUNT];

static void *filled(size_t bytes) { return memset(malloc(bytes), 1, bytes); }

OWN_FRAME double by_member(const struct mesh *mesh) {
    double sum = 0;
    for (long i = 0; i < STEPS; i++) sum += mesh->cells[SCATTERED(i, COUNT)].salt + mesh->before[i % 64] + mesh->after[i % 64];
    return sum;
}

OWN_FRAME double in_parallel(const double *lower, const double *samples) {
    double sum = 0;
#pragma omp parallel for reduction(+ : sum)
    for (long i = 0; i < 2 * STEPS; i++) sum += samples[SCATTERED(i, COUNT)] * lower[i % 64];
    return sum;
}

OWN_FRAME double by_rows(double **table) {
    double sum = 0;
    for (long i = 0; i < STEPS; i++) sum += table[SCATTERED(i, 1024)][SCATTERED(i + 7, 4093)];
    return sum;
}

OWN_FRAME double by_links(const struct node *node) {
    long sum = 0;
    for (long i = 0; i < STEPS / 4; i++) sum += node->weight, node = node->next;
    return sum;
}

int main(int argc, char **argv) {
    const char *mode = argv[argc - 1];
    double result = 0;
    if (!strcmp(mode, "member")) {
        struct mesh mesh = {COUNT, filled(8 * COUNT), filled(sizeof(struct cell) * COUNT), filled(8 * COUNT)};
        result = by_member(&mesh);
    } else if (!strcmp(mode, "global")) {
        for (long i = 0; i < 2 * STEPS; i++) tally[SCATTERED(i, COUNT)] += i;
        result = tally[argc];
    } else if (!strcmp(mode, "parallel")) {
        double *readings = malloc(8 * COUNT);
        result = in_parallel(filled(8 * COUNT), memset(readings, 1, 8 * COUNT));
        free(readings);
    } else if (!strcmp(mode, "pool")) {
        double *pool = filled(16 * COUNT);
        result = in_parallel(pool, pool + COUNT);
    } else if (!strcmp(mode, "rows")) {
        double **rows = malloc(1024 * sizeof *rows);
        for (int row = 0; row < 1024; row++) rows[row] = filled(8 * 4096);
        result = by_rows(rows);
    } else if (!strcmp(mode, "links")) {
        enum { NODES = COUNT / 4 };
        struct node **nodes = malloc(NODES * sizeof *nodes);
        for (long i = 0; i < NODES; i++) nodes[i] = calloc(1, sizeof **nodes);
        for (long i = 0; i < NODES; i++) nodes[i]->next = nodes[(i * 40501 + 12345) % NODES];
        result = by_links(nodes[0]);
    }
    printf("%g\n", result);
}
