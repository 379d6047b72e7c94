/* A merge sort that calls its comparison, as qsort does. Each arm of its branch begins with a load. Cured: sorted input. */
#include "workload.h"

enum { COUNT = 20000 };

static int compare(const int *a, const int *b) { return (*a > *b) - (*a < *b); }

static __attribute__((noipa)) void sort(int *items, int *spare, long count, int (*order)(const int *, const int *)) {
    if (count < 2) return;
    int *left = items, *middle = items + count / 2, *right = middle, *end = items + count, *out = spare;
    sort(left, spare, middle - left, order), sort(right, spare, end - right, order);
    while (left < middle && right < end) {
        if (order(left, right) > 0) *out = *right++;
        else *out = *left++;
        out++;
    }
    while (left < middle) *out++ = *left++;
    for (int *from = spare; from < out;) *items++ = *from++;
}

int main(int argc, char **argv) {
    static int items[COUNT], spare[COUNT];
    for (long round = 0; round < 700; round++) {
        for (long i = 0; i < COUNT; i++) items[i] = is_cured(argc, argv) ? i : mix(i + round * COUNT);
        sort(items, spare, COUNT, compare);
    }
    printf("%d\n", items[argc]);
}
