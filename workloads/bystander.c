/* The main thread waits for something slow, while an unrelated thread keeps a core busy. Cured: it is quick.
 *   bystander MODE peer|feeder|disk
 * peer: another process sleeps before each reply. feeder: a thread sleeps before it posts each item.
 * disk: the main thread syncs each record. */
#include "workload.h"
#include "loopback.h"
#include <fcntl.h>
#include <semaphore.h>

enum { ITEMS = 250 };
static int cured;
static sem_t ready;

static void *render(void *unused) {
    for (volatile uint64_t frame = 1;;) frame = churn(frame, 100000);
    return unused;
}

static void *feed(void *unused) {
    for (int item = 0; item < ITEMS; item++) usleep(cured ? 500 : 5000), sem_post(&ready);
    return unused;
}

static OWN_FRAME void journal(void) {
    int file = open("bystander.log", O_CREAT | O_WRONLY | O_TRUNC, 0600);
    for (int record = 0; record < 12 * ITEMS; record++)
        if (write(file, "record\n", 7) != 7 || (!cured && fsync(file))) exit(1);
}

int main(int argc, char **argv) {
    pthread_t thread;
    struct sockaddr_in address;
    int listener = listen_anywhere(&address);
    const char *slow = argc > 2 ? argv[2] : "peer";
    cured = is_cured(argc, argv), sem_init(&ready, 0, 0);
    if (!strcmp(slow, "peer") && !fork()) return answer(accept(listener, NULL, NULL), cured ? 500 : 5000), 0;
    pthread_create(&thread, NULL, render, NULL);
    if (!strcmp(slow, "peer"))
        for (int item = 0, peer = connect_to(&address); item < ITEMS; item++) ask(peer);
    if (!strcmp(slow, "feeder") && !pthread_create(&thread, NULL, feed, NULL))
        for (int item = 0; item < ITEMS; item++) sem_wait(&ready);
    if (!strcmp(slow, "disk")) journal();
}
