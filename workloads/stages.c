/* Two stages with a short queue between them. The first sets the pace. Cured: it does a third of the work.
 *   stages MODE PERCENT
 * The second stage has PERCENT of the first one's work. */
#include "workload.h"
#include <semaphore.h>

enum { ITEMS = 600, STEPS = 600000, SLOTS = 4 };
static sem_t full, empty;
static long heavy_steps;
static volatile uint64_t sink;

static OWN_FRAME uint64_t decode(uint64_t x, long steps) {
    for (long i = 0; i < steps; i++) x = mix(x ^ i);
    return x;
}

static void *produce(void *unused) {
    for (int item = 0; item < ITEMS; item++) sink = decode(item, heavy_steps), sem_wait(&empty), sem_post(&full);
    return unused;
}

int main(int argc, char **argv) {
    pthread_t producer;
    long light_steps = STEPS / 100 * (argc > 2 ? atol(argv[2]) : 14);
    heavy_steps = is_cured(argc, argv) ? STEPS / 3 : STEPS;
    sem_init(&full, 0, 0), sem_init(&empty, 0, SLOTS);
    pthread_create(&producer, NULL, produce, NULL);
    for (int item = 0; item < ITEMS; item++) sem_wait(&full), sem_post(&empty), sink = churn(item, light_steps);
    pthread_join(producer, NULL);
}
