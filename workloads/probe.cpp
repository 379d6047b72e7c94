// Looks up random keys in a hash map far larger than the caches. Cured: a few hot keys.
#include "workload.h"
#include <unordered_map>

int main(int argc, char **argv) {
    const uint64_t size = 2000000, used = is_cured(argc, argv) ? 256 : size;
    std::unordered_map<uint64_t, uint64_t> prices(size);
    for (uint64_t key = 0; key < size; key++) prices[key] = key * 3;
    uint64_t total = 0;
    for (long i = 0; i < 9000000; i++) total += prices.find(mix(total + i) % used)->second;
    printf("%lu\n", total);
}
