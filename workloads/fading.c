/* A filter whose state has faded to denormal numbers. Cured: it stays normal. Some CPUs do not mind. */
#include "workload.h"

static OWN_FRAME void filter(float *state, float input) {
    for (int i = 0; i < 256; i++) state[i] = state[i] * 0.75f + input;
}

int main(int argc, char **argv) {
    static float state[256];
    for (double start = seconds(), calls = 0; calls < 1e8 && seconds() - start < 1.5; calls += 1000)
        for (int i = 0; i < 1000; i++) filter(state, is_cured(argc, argv) ? 1e-3f : 1e-40f);
    printf("%g\n", state[argc]);
}
