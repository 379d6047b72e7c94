// A long preparation runs before any other thread exists. Cured: the threads share it.
#include "workload.h"
#include <future>

static OWN_FRAME uint64_t prepare(long steps) { return churn(1, steps) + 1; }

int main(int argc, char **argv) {
    const long shared = is_cured(argc, argv) ? 200000000 : 0;
    uint64_t seed = prepare(400000000 - 2 * shared);
    auto solve = [=](uint64_t part) { return churn(prepare(shared) + seed + part, 70000000); };
    auto first = std::async(std::launch::async, solve, 1), second = std::async(std::launch::async, solve, 2);
    printf("%lu\n", first.get() + second.get());
}
