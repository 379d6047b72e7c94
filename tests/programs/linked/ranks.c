/* ranks MODE: an MPI job whose ranks have uneven, even or alternating work, or only exchange data. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { STEPS = 20, LENGTH = 1 << 21 };

__attribute__((noipa)) static double relax(int milliseconds) {
    double value = 1;
    for (clock_t end = clock() + milliseconds * (CLOCKS_PER_SEC / 1000); clock() < end;)
        for (int i = 0; i < 100000; i++) value = 1 / (value + 1);
    return value;
}

__attribute__((noipa)) static void agree(double *value) {
    MPI_Allreduce(MPI_IN_PLACE, value, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
}

__attribute__((noipa)) static void exchange(double *data, int rank, int size) {
    for (double start = MPI_Wtime(), spent = 0; spent < 0.06; spent = MPI_Wtime() - start, agree(&spent))
        MPI_Sendrecv(data, LENGTH, MPI_DOUBLE, (rank + 1) % size, 0, data + LENGTH, LENGTH, MPI_DOUBLE,
                     (rank + size - 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    double *data = malloc(2 * LENGTH * sizeof *data);
    memset(data, 1, 2 * LENGTH * sizeof *data);
    for (int step = 0; step < STEPS; step++) {
        int slow = !strcmp(argv[1], "alternating") ? step % size : 1;
        if (!strcmp(argv[1], "exchange")) exchange(data, rank, size);
        else *data = relax(rank == slow || !strcmp(argv[1], "even") ? 80 : 10);
        agree(data);
    }
    return MPI_Finalize();
}
