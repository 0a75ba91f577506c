/* Switches between two tasks on one CPU, in two conditions that differ by one step of the kernel's.
 * The conditions take turns, so that both meet the same noise. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "micro.h"

enum { TURNS = 21, WARM_UP = 50, VOLLEYS = 200 };

/* Which kinds of speculation a task restricts. */
struct task {
    int ssbd, barrier;
};

struct condition {
    int threads; /* Whether the two tasks share their page tables. */
    struct task first, second;
};

/* A step is what the first condition has more than the mean of the other two. */
static const struct step {
    const char *name;
    struct condition with, without[2];
} steps[] = {
    {"page-tables", {0}, {{.threads = 1}, {.threads = 1}}},
    {"barrier", {0, {.barrier = 1}, {.barrier = 1}}, {{0}, {0}}},
    /* SSBD slows the task that has it, so the equals are once both without it, and once both with
       it. */
    {"control-register", {0, {.ssbd = 1}, {0}}, {{0}, {0, {.ssbd = 1}, {.ssbd = 1}}}},
};

static int there[2], back[2];

/* Sets one kind of speculation, and fails unless the kernel then reports it. */
static void set(int kind, int restricted) {
    int wanted = restricted ? PR_SPEC_DISABLE : PR_SPEC_ENABLE;
    checked(prctl(PR_SET_SPECULATION_CTRL, kind, wanted, 0, 0), "prctl");
    if (!(prctl(PR_GET_SPECULATION_CTRL, kind, 0, 0, 0) & wanted)) {
        fputs("the kernel did not take a task's speculation state\n", stderr);
        exit(1);
    }
}

static void become(struct task task, int restricted) {
    if (task.ssbd) set(PR_SPEC_STORE_BYPASS, restricted);
    if (task.barrier) set(PR_SPEC_INDIRECT_BRANCH, restricted);
}

/* Runs the second task, which sends every byte back. */
static void *answer(void *task) {
    char byte;
    become(*(struct task *)task, 1);
    for (int i = 0; i < WARM_UP + VOLLEYS; i++)
        if (read(there[0], &byte, 1) != 1 || write(back[1], &byte, 1) != 1) exit(1);
    return 0;
}

/* Returns the TSC cycles of one switch, with its write and its read. */
static double one_switch(struct condition condition) {
    pthread_t thread = 0;
    uint64_t begin = 0;
    char byte = 0;
    checked(pipe(there), "pipe");
    checked(pipe(back), "pipe");
    if (condition.threads) {
        checked(-pthread_create(&thread, 0, answer, &condition.second), "pthread_create");
    } else {
        if (!checked(fork(), "fork")) _exit(answer(&condition.second) != 0);
        close(back[1]); /* If the other task fails, this one's read then ends. */
    }
    become(condition.first, 1);
    for (int i = 0; i < WARM_UP + VOLLEYS; i++) {
        if (i == WARM_UP) begin = tsc();
        if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1) exit(1);
    }
    double cycles = (tsc() - begin) / (2.0 * VOLLEYS);
    become(condition.first, 0);
    if (condition.threads) {
        pthread_join(thread, 0);
        close(back[1]);
    } else {
        wait(0);
    }
    close(there[0]);
    close(there[1]);
    close(back[0]);
    return cycles;
}

int time_step(const char *name) {
    for (const struct step *step = steps; step < steps + sizeof steps / sizeof *steps; step++) {
        if (strcmp(step->name, name)) continue;
        double without[TURNS], added[TURNS];
        for (int turn = 0; turn < TURNS; turn++) {
            double before = one_switch(step->without[turn & 1]);
            double with = one_switch(step->with);
            without[turn] = (before + one_switch(step->without[~turn & 1])) / 2;
            added[turn] = with - without[turn];
        }
        printf("%.1f %.1f\n", median(added, TURNS), median(without, TURNS));
        return 0;
    }
    return 1;
}
