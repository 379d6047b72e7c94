/* known ROUNDS [late]: runs a loop of exactly four instructions. With "late", a second thread
 * starts when the first is half done, and runs as many rounds again. */
#include <pthread.h>
#include <stdlib.h>

static void *loop(void *rounds) {
    __asm__ volatile("1: nop; nop; subs %0, %0, #1; b.ne 1b" : "+r"(rounds) : : "cc");
    return rounds;
}

int main(int argc, char **argv) {
    long rounds = atol(argv[1]);
    pthread_t late;
    loop((void *)(rounds / 2));
    if (argc > 2) pthread_create(&late, NULL, loop, (void *)rounds);
    loop((void *)(rounds / 2));
    return argc > 2 ? pthread_join(late, NULL) : 0;
}
