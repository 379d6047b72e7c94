/* A 32-bit program that needs no C library. It computes and writes 100 blocks, and fails if a write comes up short. */
enum { BLOCK = 300000, EXIT = 1, WRITE = 4 };
static char block[BLOCK];

static long call(long number, long first, long second, long third) {
#ifdef __arm__
    register long r7 __asm__("r7") = number, r0 __asm__("r0") = first, r1 __asm__("r1") = second, r2 __asm__("r2") = third;
    __asm__ volatile("svc 0" : "+r"(r0) : "r"(r7), "r"(r1), "r"(r2) : "memory");
    return r0;
#else
    __asm__ volatile("int $0x80" : "+a"(number) : "b"(first), "c"(second), "d"(third) : "memory");
    return number;
#endif
}

void _start(void) {
    int failed = 0;
    for (int round = 0; round < 100; round++) {
        for (volatile int i = 0; i < 500000; i++) {}
        failed |= call(WRITE, 1, (long)block, BLOCK) != BLOCK;
    }
    call(EXIT, failed, 0, 0);
}
