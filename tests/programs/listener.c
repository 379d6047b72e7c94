/* listener SIGNAL...: handles these signals, and prints the number of each that arrives, with its value if it has one.
 * It makes the file "ready" first, and exits with 5 once there is a file "finish". */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void tell(int number, siginfo_t *info, void *context) {
    (void)context;
    dprintf(1, info->si_code == SI_QUEUE ? "%d=%d " : "%d ", number, info->si_value.sival_int);
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) sigaction(atoi(argv[i]), &(struct sigaction){.sa_sigaction = tell, .sa_flags = SA_SIGINFO}, NULL);
    FILE *ready = fopen("ready", "w");
    fprintf(ready, "%d\n", getpid()), fclose(ready);
    for (int nap = 0; nap < 6000 && access("finish", F_OK); nap++) usleep(10000);
    return 5;
}
