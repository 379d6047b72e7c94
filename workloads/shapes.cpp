// Virtual calls on objects of random types. Cured: the same objects grouped by type.
#include "workload.h"
#include <vector>

struct Shape { virtual uint64_t grow(uint64_t x) const = 0; };
template <int N> struct Polygon : Shape { uint64_t grow(uint64_t x) const override { return x + N; } };

int main(int argc, char **argv) {
    const Shape *kinds[] = {new Polygon<3>, new Polygon<4>, new Polygon<5>, new Polygon<6>};
    std::vector<unsigned char> order(200000);
    for (size_t i = 0; i < order.size(); i++) order[i] = is_cured(argc, argv) ? i * 4 / order.size() : mix(i) % 4;
    uint64_t total = 0;
    for (int round = 0; round < 900; round++)
        for (unsigned char kind : order) total = kinds[kind]->grow(total);
    printf("%lu\n", total);
}
