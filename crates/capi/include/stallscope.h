/* Hardware counters, metrics and named regions from inside a program.
 * Build with `pkg-config --cflags --libs stallscope`. Any pointer may be null. */
#ifndef STALLSCOPE_H
#define STALLSCOPE_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Regions nest, on each thread. `stallscope stat` and `stallscope diagnose` report them by name;
 * otherwise they do nothing. An end closes the innermost region of its name, and those inside it. */
void stallscope_region_begin(const char *name);
void stallscope_region_end(const char *name);

/* 1 if stallscope is listening to regions, else 0. */
int stallscope_is_measured(void);

/* The counters of the thread that opened them. Only that thread may use them; any may close them. */
typedef struct stallscope_counters stallscope_counters;

/* `names` has events as for `stallscope stat -e`, and metrics as for `-M`, between commas.
 * Null if a name is wrong. An event that this machine lacks opens, and has no value. */
stallscope_counters *stallscope_open(const char *names);
void stallscope_close(stallscope_counters *counters);

/* These return 0, or -1 on failure. */
int stallscope_start(stallscope_counters *counters);
int stallscope_stop(stallscope_counters *counters);

/* What an event or metric was between the last start and stop. Clocks are in nanoseconds.
 * `coverage` is the share of the time in which it was counted. Below 1 the value is scaled up, unless only
 * some types of core have the event: then it says nothing of the time on the others.
 * Returns 0, or -1 with NaN for a value that is missing. */
int stallscope_value(stallscope_counters *counters, const char *name, double *value, double *coverage);

/* The cheapest read: the raw running total of one event, numbered from 0 without the metrics.
 * -1 unless one counter has held it all the time. */
int64_t stallscope_read(stallscope_counters *counters, int event);

/* Why this thread's last failure happened. It lasts until the next. */
const char *stallscope_error(void);

#ifdef __cplusplus
}
#endif

#endif
