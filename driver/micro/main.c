/* micro              lists the benchmarks.
 * micro NAME COUNT   prints the nanoseconds and the TSC cycles of one operation, and the
 *                    nanoseconds of the whole run. The cycles are 0 where there is no TSC.
 * micro --step NAME  prints the TSC cycles of switches.c.
 * micro --predictor  prints the TSC cycles of predictor.c. */
#define _GNU_SOURCE
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "micro.h"

/* The guests' program for files is built without these two. */
#pragma weak time_step
#pragma weak time_predictor

static int64_t started, elapsed;
static int cpus[2];

int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

uint64_t tsc(void) {
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    return 0;
#endif
}

void start(void) { started = now(); }
void stop(void) { elapsed += now() - started; }
void add_nanoseconds(int64_t nanoseconds) { elapsed += nanoseconds; }

static int in_order(const void *one, const void *other) {
    double left = *(const double *)one;
    double right = *(const double *)other;
    if (left == right) return 0;
    return left < right ? -1 : 1;
}

double median(double *values, int count) {
    qsort(values, count, sizeof *values, in_order);
    return values[count / 2];
}

long checked(long result, const char *what) {
    if (result < 0) {
        perror(what);
        exit(1);
    }
    return result;
}

void move_to(int cpu) {
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(cpus[cpu], &set);
    checked(sched_setaffinity(0, sizeof set, &set), "sched_setaffinity");
}

/* Takes the two highest CPUs that this process may use, and moves to the first of them. */
static void choose_cpus(void) {
    cpu_set_t set;
    int chosen = 0;
    checked(sched_getaffinity(0, sizeof set, &set), "sched_getaffinity");
    for (int cpu = CPU_SETSIZE - 1; cpu >= 0 && chosen < 2; cpu--)
        if (CPU_ISSET(cpu, &set)) cpus[chosen++] = cpu;
    if (chosen < 2) cpus[1] = cpus[0];
    move_to(0);
}

static void measure(const struct benchmark *benchmark, long count) {
    int is_timed_whole = !strcmp(benchmark->group, "sequence");
    choose_cpus();
    int64_t begin = now();
    uint64_t ticks = tsc();
    if (is_timed_whole) start();
    benchmark->run(count);
    if (is_timed_whole) stop();
    ticks = tsc() - ticks;
    int64_t total = now() - begin;
    /* The TSC runs at one rate, so the whole run gives the ticks in a nanosecond. */
    double per_operation = (double)elapsed / count;
    printf("%.6g %.6g %lld\n", per_operation, per_operation * ticks / total, (long long)total);
}

int main(int argc, char **argv) {
    if (argc > 1 && argv[1][0] == '-' && time_step) {
        choose_cpus();
        if (argc == 3 && !strcmp(argv[1], "--step")) return time_step(argv[2]);
        if (argc == 2 && !strcmp(argv[1], "--predictor")) return time_predictor();
    }
    const struct benchmark *tables[] = {sequences, crossings};
    for (int table = 0; table < 2; table++)
        for (const struct benchmark *benchmark = tables[table]; benchmark->name; benchmark++) {
            if (argc == 1) {
                printf("%s %s %d\n", benchmark->name, benchmark->group, benchmark->cpus);
            } else if (argc == 3 && !strcmp(argv[1], benchmark->name) && atol(argv[2]) > 0) {
                measure(benchmark, atol(argv[2]));
                return 0;
            }
        }
    if (argc > 1) fputs("usage: micro [NAME COUNT]\n", stderr);
    return argc > 1;
}
