/* Reads libpfm's names, one on each line, and prints the two registers of each, or "-". */
#include <perfmon/pfmlib.h>
#include <stdio.h>
#include <string.h>

int main(void) {
    char name[512];
    if (pfm_initialize() != PFM_SUCCESS) return 1;
    while (scanf("%511s", name) == 1) {
        uint64_t codes[4] = {0};
        pfm_pmu_encode_arg_t encoding = {.codes = codes, .count = 4, .size = sizeof encoding};
        if (pfm_get_os_event_encoding(name, PFM_PLM0 | PFM_PLM3, PFM_OS_NONE, &encoding) != PFM_SUCCESS) puts("-");
        else printf("0x%llx 0x%llx\n", (unsigned long long)codes[0], (unsigned long long)codes[1]);
    }
    return 0;
}
