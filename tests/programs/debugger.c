/* debugger: computes for two seconds, and is linked to ptrace as a debugger is. */
#include <sys/ptrace.h>
#include <unistd.h>

int main(int argc, char **argv) {
    if (argc > 1) return ptrace(PTRACE_TRACEME, 0, 0, 0);
    alarm(2);
    for (volatile unsigned long rounds = 0;; rounds++) {}
}
