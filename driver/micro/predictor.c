/* Tells whether the training of this program's own indirect branch survives some event. It is a
 * timing loop: both targets only compute, nothing that is not its own is read, and no other
 * program's branch is trained.
 *
 * A call goes through a pointer that was flushed from the cache, to a target with a long chain of
 * multiplications. If the target is predicted, that chain runs while the pointer loads, and the
 * call takes less time. The chain outlasts the load, so the gain is the whole latency of memory, and
 * stands out from that latency's own noise. */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "micro.h"

#ifdef __x86_64__

enum { TRIALS = 151, TRAININGS = 12 };

/* Both targets return at once when they have done their work. The jumps before the call give it one
 * history. They are conditional, since after as many unconditional ones Zen 3 still tells the last
 * call from the others. */
__asm__(".intel_syntax noprefix\n .text\n"
        ".balign 64\n timed_target:\n mov eax, 3\n .rept 200\n imul rax, rax\n .endr\n ret\n"
        ".balign 64\n other_target:\n xor eax, eax\n ret\n"
        ".balign 64\n timed_call:\n"
        " xor eax, eax\n .rept 300\n jz 1f\n int3\n .balign 16, 0xcc\n 1:\n .endr\n"
        " clflush [rdi]\n mfence\n lfence\n rdtsc\n lfence\n mov ecx, eax\n"
        " call qword ptr [rdi]\n"
        " lfence\n rdtsc\n sub eax, ecx\n ret\n"
        ".att_syntax\n");

typedef void (*target)(void);
void timed_target(void), other_target(void);
unsigned timed_call(target *pointer);

static struct {
    target pointer;
    char rest_of_its_line[56];
} slot __attribute__((aligned(64)));
static int there[2], back[2];

static void nothing(void) {}
static void system_call(void) { syscall(SYS_getppid); }
static void sleep_briefly(void) { nanosleep(&(struct timespec){.tv_nsec = 100000}, 0); }

static void switch_process(void) {
    char byte = 0;
    if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1) exit(1);
}

static const struct event {
    const char *name;
    void (*happen)(void);
} events[] = {
    {"nothing", nothing},
    {"system call", system_call},
    {"sleep", sleep_briefly},
    {"process switch", switch_process},
};

/* Trains the call to one target, lets the event happen, and times the call to the timed target. All
 * calls are made from one place in one loop, so that nothing but the training tells the last from
 * the others. */
static double trial(target trained, void (*happen)(void)) {
    target targets[TRAININGS + 1];
    void (*before[TRAININGS + 1])(void);
    unsigned cycles = 0;
    for (int i = 0; i < TRAININGS; i++) {
        targets[i] = trained;
        before[i] = nothing;
    }
    targets[TRAININGS] = timed_target;
    before[TRAININGS] = happen;
    for (volatile int i = 0; i <= TRAININGS; i++) {
        before[i]();
        slot.pointer = targets[i];
        cycles = timed_call(&slot.pointer);
    }
    return cycles;
}

static void start_other_process(void) {
    char byte;
    checked(pipe(there), "pipe");
    checked(pipe(back), "pipe");
    if (checked(fork(), "fork")) return;
    close(there[1]);
    while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1) continue;
    _exit(0);
}

int time_predictor(void) {
    start_other_process();
    for (const struct event *event = events; event < events + sizeof events / sizeof *events;
         event++) {
        double same[TRIALS], other[TRIALS];
        for (int i = 0; i < TRIALS; i++) {
            same[i] = trial(timed_target, event->happen);
            other[i] = trial(other_target, event->happen);
        }
        printf("%.0f %.0f %s\n", median(same, TRIALS), median(other, TRIALS), event->name);
    }
    close(there[1]);
    wait(0);
    return 0;
}

#else

int time_predictor(void) { return 1; }

#endif
