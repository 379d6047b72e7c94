/* A filter whose state has faded to denormal numbers. Cured: it stays normal. Some CPUs do not mind. */
#include "workload.h"

static OWN_FRAME void filter(float *state, float input) {
    for (int i = 0; i < 256; i++) state[i] = state[i] * 0.75f + input;
}

int main(int argc, char **argv) {
    static float state[256];
    float input = is_cured(argc, argv) ? 1e-3f : 1e-40f;
    for (long i = 0; i < 1500000; i++) filter(state, input);
    printf("%g\n", state[argc]);
}
