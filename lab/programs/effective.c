/* Prints its effective user ID and its arguments, to show whether a setuid bit took effect. */
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
    printf("%d", geteuid());
    for (int i = 1; i < argc; i++) printf(" %s", argv[i]);
    return puts("") < 0;
}
