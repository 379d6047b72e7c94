/* TCP connections on loopback, for the workloads that have a peer. */
#include <arpa/inet.h>

static inline int listen_anywhere(struct sockaddr_in *address) {
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    socklen_t size = sizeof *address;
    *address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    if (bind(listener, (void *)address, size) || listen(listener, 16) || getsockname(listener, (void *)address, &size)) exit(1);
    return listener;
}

static inline int connect_to(struct sockaddr_in *address) {
    int peer = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(peer, (void *)address, sizeof *address)) exit(1);
    return peer;
}

static OWN_FRAME void ask(int peer) {
    char byte = 0;
    if (write(peer, &byte, 1) != 1 || read(peer, &byte, 1) != 1) exit(1);
}

static OWN_FRAME void answer(int peer, int delay_us) {
    for (char byte; read(peer, &byte, 1) == 1;) {
        if (delay_us) usleep(delay_us);
        if (write(peer, &byte, 1) != 1) break;
    }
}
