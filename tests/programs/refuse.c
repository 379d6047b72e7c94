/* refuse perf|all COMMAND...: runs COMMAND under a seccomp filter, as a container runtime would.
 * "perf" fails perf_event_open with EPERM; "all" fails ptrace too. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static void refuse(unsigned call) {
    enum { NUMBER_OFFSET = 0 };
    struct sock_filter steps[] = {
        {BPF_LD | BPF_W | BPF_ABS, 0, 0, NUMBER_OFFSET},
        {BPF_JMP | BPF_JEQ | BPF_K, 1, 0, call},
        {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW},
        {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ERRNO | EPERM},
    };
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, steps})) _exit(99);
}

int main(int argc, char **argv) {
    if (argc < 3 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)) return 99;
    refuse(SYS_perf_event_open);
    if (!strcmp(argv[1], "all")) refuse(SYS_ptrace);
    return execvp(argv[2], argv + 2);
}
