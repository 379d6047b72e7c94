/* Gets fresh pages from the kernel again and again, unless malloc is told to keep them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
    const char *tunables = getenv("GLIBC_TUNABLES");
    if (tunables && strstr(tunables, "hugetlb")) return fputs("no huge pages here\n", stderr), 3;
    for (int step = 0; step < (argc > 1 ? atoi(argv[1]) : 20); step++) {
        volatile char *scratch = malloc(40 << 20);
        for (long at = 0; at < 40 << 20; at += 4096) scratch[at] = 1;
        free((void *)scratch);
        puts("step");
    }
}
