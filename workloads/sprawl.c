/* Runs megabytes of straight code, each piece once a round. Cured: each piece many times in a row. */
#include "workload.h"

#define STEP(n) a += 0x12345678 + n; b ^= 0x23456789 + n; c += 0x3456789a + n; d ^= 0x456789ab + n; \
    __asm__ volatile("" : "+r"(a), "+r"(b), "+r"(c), "+r"(d));
#define PIECE(n) static OWN_FRAME uint64_t piece##n(uint64_t a, uint64_t b, uint64_t c, uint64_t d) { \
    STEP(n) STEP(n) STEP(n) STEP(n) STEP(n) STEP(n) STEP(n) STEP(n) STEP(n) STEP(n) STEP(n) STEP(n) return a + b + c + d; }
#define CALL(n) total += piece##n(i, 1, 2, 3);
#define X8(f, n) f(n##0) f(n##1) f(n##2) f(n##3) f(n##4) f(n##5) f(n##6) f(n##7)
#define EACH(f, n) f(n##0) f(n##1) f(n##2) f(n##3) f(n##4) f(n##5) f(n##6) f(n##7)
#define GROUP(n) X8(PIECE, n) static OWN_FRAME uint64_t group##n(long repeats) { \
    uint64_t total = 0; for (long i = 0; i < repeats; i++) { X8(CALL, n) } return total; }
#define RUN(n) total += group##n(repeats);
#define G8(f, n) EACH(f, n)
#define G64(f, n) G8(f, n##0) G8(f, n##1) G8(f, n##2) G8(f, n##3) G8(f, n##4) G8(f, n##5) G8(f, n##6) G8(f, n##7)
#define ALL(f) G64(f, 1) G64(f, 2) G64(f, 3) G64(f, 4) G64(f, 5) G64(f, 6)

ALL(GROUP)

int main(int argc, char **argv) {
    long repeats = is_cured(argc, argv) ? 8000 : 1;
    uint64_t total = 0;
    for (long round = 0; round < 16000 / repeats; round++) { ALL(RUN) }
    printf("%lu\n", total);
}
