/* Each round reads a large file into a new buffer, whose pages fault inside the call. Cured: one buffer for all rounds. */
#include "workload.h"
#include <fcntl.h>

enum { BYTES = 64 << 20, PIECE = 4 << 20, ROUNDS = 60 };

static OWN_FRAME void load(int file, char *buffer) {
    for (long done = 0; done < BYTES; done += PIECE)
        if (pread(file, buffer + done, PIECE, 0) != PIECE) exit(1);
}

int main(int argc, char **argv) {
    int file = open("reload.bin", O_CREAT | O_RDWR | O_TRUNC, 0600);
    char *kept = calloc(BYTES, 1);
    if (write(file, kept, PIECE) != PIECE) return 1;
    for (int round = 0; round < ROUNDS; round++) {
        char *buffer = is_cured(argc, argv) ? kept : malloc(BYTES);
        load(file, buffer);
        if (buffer != kept) free(buffer);
    }
}
