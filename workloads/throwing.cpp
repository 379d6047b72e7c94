// Half of the fields are not numbers, and each of those throws. Cured: the parser returns a flag.
#include <cstdio>
#include <cstring>
#include <stdexcept>

[[gnu::noinline]] static bool parse(const char *field, bool throws, long &value) {
    if (*field > '9' && throws) throw std::invalid_argument("not a number");
    value = *field - '0';
    return *field <= '9';
}

int main(int count, char **words) {
    bool cured = count > 1 && !std::strcmp(words[1], "cured");
    long total = 0;
    for (long row = 0; row < 1600000; row++) {
        try {
            long value;
            if (parse(row % 2 ? "7" : "n/a", !cured, value)) total += value;
        } catch (const std::invalid_argument &) {
        }
    }
    std::printf("%ld\n", total);
}
