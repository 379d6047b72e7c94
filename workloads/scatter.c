/* Independent updates at random places of a large global table. Cured: a corner of it. */
#include "workload.h"

uint32_t histogram[1 << 26];

int main(int argc, char **argv) {
    uint64_t mask = is_cured(argc, argv) ? 4095 : (1 << 26) - 1;
    for (long i = 0; i < 120000000; i++) histogram[mix(i) & mask]++;
    printf("%u\n", histogram[argc]);
}
