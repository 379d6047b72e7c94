// Every event gets fields of its own on the heap, which are freed before the next. Cured: they are reused.
#include <cstdio>
#include <cstring>
#include <memory>
#include <vector>

using Fields = std::vector<std::unique_ptr<long>>;

[[gnu::noinline]] static long handle(Fields &fields, long event) {
    fields.resize(200);
    for (auto &field : fields) {
        if (!field) field = std::make_unique<long>();
        *field = event;
    }
    return *fields[event % 200];
}

int main(int count, char **words) {
    bool cured = count > 1 && !std::strcmp(words[1], "cured");
    Fields fields;
    long total = 0;
    for (long event = 0; event < 300000; event++) {
        if (!cured) fields.clear();
        total += handle(fields, event);
    }
    std::printf("%ld\n", total);
}
