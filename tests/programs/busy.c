/* busy SECONDS [crash]: computes until it has used that much CPU time. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

__attribute__((noinline)) unsigned long divide_a_lot(unsigned long x) {
    for (unsigned long i = 3; i < 200000; i++) x = (x | 1ul << 62) / i + i;
    return x;
}

int main(int argc, char **argv) {
    unsigned long x = 1;
    while (clock() < atof(argv[1]) * CLOCKS_PER_SEC) x = divide_a_lot(x);
    if (argc > 2) raise(SIGSEGV);
    return x == 0 || puts("done") < 0;
}
