// Allocates a large vector for every frame. Cured: one vector, refilled.
#include "workload.h"
#include <vector>

int main(int argc, char **argv) {
    std::vector<char> pixels;
    long total = 0;
    for (int frame = 0; frame < 40; frame++) {
        if (!is_cured(argc, argv)) pixels = std::vector<char>();
        pixels.assign(40 << 20, frame);
        total += pixels[mix(frame) % pixels.size()];
    }
    printf("%ld\n", total);
}
