/* A parent polls for the end of a worker that syncs each record. Cured: the worker does not sync. */
#include "workload.h"
#include <fcntl.h>
#include <sys/wait.h>

static OWN_FRAME void journal(int syncs) {
    int file = open("supervisor.log", O_CREAT | O_WRONLY | O_TRUNC, 0600);
    for (int record = 0; record < 3000; record++)
        if (write(file, "record\n", 7) != 7 || (syncs && fsync(file))) exit(1);
}

int main(int argc, char **argv) {
    pid_t worker = fork();
    if (!worker) return journal(!is_cured(argc, argv)), 0;
    while (!waitpid(worker, NULL, WNOHANG)) usleep(2000);
}
