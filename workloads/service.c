/* A threaded server at about 20% load, with its own clients and back end on loopback.
 *   service MODE [lock|dependency]
 * lock: requests arrive in fours, and each holds one mutex across a 1.5 ms wait. Cured: no mutex.
 * dependency: each request asks a back end that takes 6 ms. Cured: it answers at once.
 * The clients and the back end stand for other machines, so a PID of the server alone is printed
 * first, for `diagnose -p`. The last line is the mean time of a request in seconds. */
#include "workload.h"
#include "loopback.h"
#include <signal.h>
#include <sys/prctl.h>

enum { WORKERS = 4, CLIENTS = 4, BURSTS = 100, BURST_GAP_US = 30000 };
static struct sockaddr_in front, back;
static int front_socket, back_socket, cured, has_dependency;
static pthread_mutex_t cache = PTHREAD_MUTEX_INITIALIZER;
static double start, waited[CLIENTS];

static void *back_end(void *thread) {
    answer(accept(back_socket, NULL, NULL), cured ? 0 : 6000);
    return thread;
}

static OWN_FRAME char handle(int database, char request) {
    if (has_dependency) return ask(database), churn(request, 100000);
    if (!cured) pthread_mutex_lock(&cache);
    usleep(1500);
    if (!cured) pthread_mutex_unlock(&cache);
    return churn(request, 100000);
}

static void *serve(void *thread) {
    char byte;
    for (int database = connect_to(&back), peer = accept(front_socket, NULL, NULL); read(peer, &byte, 1) == 1;) {
        byte = handle(database, byte);
        if (write(peer, &byte, 1) != 1) break;
    }
    return thread;
}

static void *client(void *thread) {
    for (int server = connect_to(&front), burst = 1; burst <= BURSTS; burst++) {
        double early = start + burst * BURST_GAP_US * 1e-6 - seconds();
        if (early > 0) usleep(early * 1e6);
        double sent = seconds();
        ask(server);
        waited[(long)thread] += seconds() - sent;
    }
    return thread;
}

static pid_t spawn(void *(*body)(void *)) {
    pid_t child = fork();
    if (child) return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    on_threads(WORKERS, body);
    exit(0);
}

int main(int argc, char **argv) {
    cured = is_cured(argc, argv), has_dependency = argc > 2 && !strcmp(argv[2], "dependency");
    front_socket = listen_anywhere(&front), back_socket = listen_anywhere(&back);
    spawn(back_end);
    printf("%d\n", spawn(serve));
    fflush(stdout);
    start = seconds();
    on_threads(CLIENTS, client);
    printf("%f\n", (waited[0] + waited[1] + waited[2] + waited[3]) / (CLIENTS * BURSTS));
}
