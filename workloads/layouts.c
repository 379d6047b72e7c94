/* Data that is laid out against its use. The second argument picks the fault, and each cure is the advice for it. */
#include "workload.h"

enum { SIDE = 256, BIG = 3000, LANES = 14, LANE = 512 };

struct order { long id, customer; double price, tax; char note[96]; };

static OWN_FRAME long dear_orders(const struct order *orders, long count) {
    long dear = 0;
    for (long i = 0; i < count; i++) dear += orders[i].price > 5;
    return dear;
}

static OWN_FRAME long dear_prices(const double *prices, long count) {
    long dear = 0;
    for (long i = 0; i < count; i++) dear += prices[i] > 5;
    return dear;
}

/* Cured: the field has an array of its own. */
static long fields(int cured) {
    long count = 2000000, total = 0;
    struct order *orders = calloc(count, sizeof *orders);
    double *prices = calloc(count, sizeof *prices);
    for (int pass = 0; pass < 100; pass++) {
        for (long i = 0; i < (pass ? 1 : count); i++) *(cured ? &prices[i] : &orders[i].price) = i + pass;
        total += cured ? dear_prices(prices, count) : dear_orders(orders, count);
    }
    return total;
}

/* The compiler must not make the cure itself. */
#define AS_WRITTEN __attribute__((noipa, optimize("no-tree-vectorize", "no-loop-interchange", "no-loop-unroll-and-jam")))

static AS_WRITTEN void heat_down(float (*plate)[BIG]) {
    for (int x = 0; x < BIG; x++)
        for (int y = 0; y < BIG; y++) plate[y][x] += y;
}

static AS_WRITTEN void heat_across(float (*plate)[BIG]) {
    for (int y = 0; y < BIG; y++)
        for (int x = 0; x < BIG; x++) plate[y][x] += y;
}

/* Cured: the loops are swapped. */
static long columns(int cured) {
    float (*plate)[BIG] = calloc(BIG, sizeof *plate);
    for (int pass = 0; pass < 100; pass++) (cured ? heat_across : heat_down)(plate);
    return plate[7][7];
}

static AS_WRITTEN void sweep(long *cells, long width) {
    for (long x = 0; x < SIDE; x++)
        for (long y = 0; y < SIDE; y++) cells[y * width + x] ^= y;
}

/* Cured: each row is a line longer. */
static long strides(int cured) {
    long width = 512 + 8 * cured, *cells = calloc(SIDE * width, sizeof *cells);
    for (int pass = 0; pass < 2501; pass++) sweep(cells, width);
    return cells[3 * width];
}

static AS_WRITTEN void mix_lanes(long *l, long gap) {
    for (long i = 0; i < LANE; i++)
        l[i] += l[i + gap] + l[i + 2 * gap] + l[i + 3 * gap] + l[i + 4 * gap] + l[i + 5 * gap] + l[i + 6 * gap] + l[i + 7 * gap]
            + l[i + 8 * gap] + l[i + 9 * gap] + l[i + 10 * gap] + l[i + 11 * gap] + l[i + 12 * gap] + l[i + 13 * gap];
}

/* Cured: each array starts a line further into its page. */
static long arrays(int cured) {
    long gap = LANE + 8 * cured, *lanes = calloc(LANES * gap, sizeof *lanes);
    for (int pass = 0; pass < 250000; pass++) mix_lanes(lanes, gap);
    return lanes[0];
}

static union { uint16_t halves[2]; uint32_t whole; } volatile pair;

/* Cured: the value is stored at once. */
static OWN_FRAME long halves(int cured) {
    uint32_t sum = 0;
    if (cured) for (uint32_t i = 0; i < 200000000; i++) pair.whole = (sum & 0xffff) | i << 16, sum += pair.whole;
    else for (uint32_t i = 0; i < 200000000; i++) pair.halves[0] = sum, pair.halves[1] = i, sum += pair.whole;
    return sum;
}

static inline __attribute__((always_inline)) void shade(float *restrict out, const float *restrict in, int count) {
    for (int i = 0; i < count; i++) out[i] = (in[i] * 0.25f + 0.5f) * in[i];
}

#ifdef __x86_64__
#define FOR_THIS_CPU __attribute__((target("avx2")))
#else
#define FOR_THIS_CPU
#endif
static AS_WRITTEN void shade_singly(float *out, const float *in, int count) { shade(out, in, count); }
static __attribute__((noipa, optimize("O3"))) FOR_THIS_CPU void shade_widely(float *out, const float *in, int count) { shade(out, in, count); }

/* Cured: the loop is vectorized. */
static long scalars(int cured) {
    static float in[1500], out[1500];
    for (int pass = 0; pass < 1500000; pass++) (cured ? shade_widely : shade_singly)(out, in, 1500);
    return out[3];
}

int main(int argc, char **argv) {
    const char *names[] = {"fields", "columns", "strides", "arrays", "halves", "scalars"};
    long (*faults[])(int) = {fields, columns, strides, arrays, halves, scalars};
    for (unsigned i = 0; i < sizeof names / sizeof *names; i++)
        if (argc > 2 && !strcmp(argv[2], names[i])) return printf("%ld\n", faults[i](is_cured(argc, argv))) < 0;
    return 2;
}
