// One thread works while helpers nap or park and the parent process waits. "Cured": no helpers.
#include "workload.h"
#include <condition_variable>
#include <sys/wait.h>
#include <thread>

int main(int argc, char **argv) {
    if (fork()) return wait(nullptr) < 0;
    static std::mutex guard;
    static std::condition_variable never;
    if (!is_cured(argc, argv)) {
        std::thread([] { for (;;) churn(1, 1000), usleep(10000); }).detach();
        for (int i = 0; i < 3; i++) std::thread([] { for (std::unique_lock<std::mutex> held(guard);;) never.wait(held); }).detach();
    }
    printf("%lu\n", churn(argc, 400000000));
    fflush(stdout);
    _exit(0);
}
