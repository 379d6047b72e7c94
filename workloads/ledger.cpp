// Threads do their work while they hold a std::mutex. Cured: they take it only to store the result.
#include "workload.h"
#include <mutex>
#include <thread>

int main(int argc, char **argv) {
    const bool cured = is_cured(argc, argv);
    std::mutex guard;
    uint64_t balance = 0;
    auto post = [&] {
        for (int entry = 0; entry < 8000; entry++) {
            uint64_t early = cured ? churn(entry, 25000) : 0;
            std::lock_guard<std::mutex> held(guard);
            balance += cured ? early : churn(entry, 25000);
        }
    };
    std::thread first(post), second(post);
    first.join(), second.join();
    printf("%lu\n", balance);
}
