/* Flushes each record to the disk. Cured: one flush at the end. The folder must not be a tmpfs. */
#include "workload.h"
#include <fcntl.h>

int main(int argc, char **argv) {
    char name[] = "/var/tmp/journal-XXXXXX", record[4096] = {1};
    int file = mkstemp(name);
    if (file < 0) return perror(name), 1;
    unlink(name);
    for (int i = 0; i < 3000; i++) {
        if (write(file, record, sizeof record) < 0) return perror("write"), 1;
        if (!is_cured(argc, argv)) fsync(file);
    }
    return fsync(file);
}
