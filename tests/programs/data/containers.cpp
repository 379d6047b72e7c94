// Each mode reads one container at scattered places.
#include <cstdint>
#include <cstdio>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

constexpr long COUNT = 1 << 22, STEPS = 30000000;

static uint64_t scattered(uint64_t i, uint64_t count) { return (i * i * 0x9e3779b97f4a7c15 >> 20) % count; }

struct Body { double place, speed; };

class World {
    std::vector<double> forces = std::vector<double>(COUNT, 1);
    std::vector<Body> bodies = std::vector<Body>(COUNT, Body{1, 2});

  public:
    [[gnu::noinline]] double momentum() const {
        double sum = 0;
        for (long i = 0; i < STEPS; i++) sum += bodies[scattered(i, COUNT)].speed * forces[i % 64];
        return sum;
    }
};

template <class Container> [[gnu::noinline]] double look_up(const Container &index, long steps) {
    double sum = 0;
    for (long i = 0; i < steps; i++) sum += index.find(scattered(i, index.size()))->second;
    return sum;
}

int main(int count, char **words) {
    std::string mode = words[count - 1];
    double result = 0;
    if (mode == "member") {
        result = World().momentum();
    } else if (mode == "endless") {
        for (World world;;) std::printf("%g\n", world.momentum());
    } else if (mode == "owned") {
        auto levels = std::make_unique<long[]>(COUNT);
        for (long i = 0; i < 2 * STEPS; i++) levels[scattered(i, COUNT)] += i;
        result = levels[count];
    } else if (mode == "nested") {
        std::vector<std::vector<long>> shelves(1024, std::vector<long>(4096, 1));
        for (long i = 0; i < STEPS; i++) result += shelves[scattered(i, 1024)][scattered(i + 7, 4093)];
    } else if (mode == "hashed") {
        std::unordered_map<long, long> index;
        for (long i = 0; i < COUNT / 4; i++) index[i] = i;
        result = look_up(index, STEPS / 3);
    } else if (mode == "tree") {
        std::map<long, long> index;
        for (long i = 0; i < COUNT / 8; i++) index.emplace_hint(index.end(), i, i);
        result = look_up(index, STEPS / 20);
    }
    std::printf("%g\n", result);
}
