/* Crossings into the kernel. The "lebench" group follows the kinds of call that LEBench times. */
#define _GNU_SOURCE
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "micro.h"

enum { MESSAGE = 512, BLOCK = 4096, DESCRIPTORS = 10, BATCH = 256 };
static char buffer[BLOCK];

#define TIMED(count, operation)                       \
    do {                                              \
        start();                                      \
        for (long i = 0; i < (count); i++) operation; \
        stop();                                       \
    } while (0)

static void parent_id(long count) { TIMED(count, syscall(SYS_getppid)); }

static void put(int descriptor, long size) { checked(write(descriptor, buffer, size), "write"); }
static void get(int descriptor, long size) { checked(read(descriptor, buffer, size), "read"); }

static void pipe_one_cpu(long count) {
    int ends[2];
    checked(pipe(ends), "pipe");
    TIMED(count, (put(ends[1], MESSAGE), get(ends[0], MESSAGE)));
}

/* One thread moves to the other CPU between each write and its read. */
static void pipe_alternating(long count) {
    int ends[2];
    checked(pipe(ends), "pipe");
    TIMED(count, (put(ends[1], MESSAGE), move_to(~i & 1), get(ends[0], MESSAGE)));
}

/* Two processes pass a message to and fro. One operation is one way. */
static void volley(long count, int other_cpu, long size) {
    int there[2], back[2];
    checked(pipe(there), "pipe");
    checked(pipe(back), "pipe");
    if (!checked(fork(), "fork")) {
        move_to(other_cpu);
        close(there[1]);
        while (read(there[0], buffer, size) > 0) put(back[1], size);
        _exit(0);
    }
    put(there[1], size);
    get(back[0], size);
    int64_t begin = now();
    for (long i = 0; i < count; i++) {
        put(there[1], size);
        get(back[0], size);
    }
    add_nanoseconds((now() - begin) / 2);
    close(there[1]);
    wait(0);
}

static void pipe_two_cpus(long count) { volley(count, 1, MESSAGE); }
static void context_switch(long count) { volley(count, 0, 1); }

/* Returns a file in memory that holds one block. */
static int file(void) {
    int descriptor = checked(memfd_create("micro", 0), "memfd_create");
    put(descriptor, BLOCK);
    return descriptor;
}

static void read_block(long count) {
    int descriptor = file();
    TIMED(count, checked(pread(descriptor, buffer, BLOCK, 0), "pread"));
}

static void write_block(long count) {
    int descriptor = file();
    TIMED(count, checked(pwrite(descriptor, buffer, BLOCK, 0), "pwrite"));
}

enum mapping_step { MAP, TOUCH, UNMAP };

/* Maps a page of a file, touches it and unmaps it, in batches, and times one of the three. */
static void mappings(long count, int timed) {
    int descriptor = file();
    volatile char *pages[BATCH];
    for (; count > 0; count -= BATCH)
        for (int step = MAP; step <= UNMAP; step++) {
            if (step == timed) start();
            for (int i = 0; i < BATCH && i < count; i++) {
                if (step == MAP)
                    pages[i] = (char *)checked(
                        (long)mmap(0, BLOCK, PROT_READ, MAP_PRIVATE, descriptor, 0), "mmap");
                if (step == TOUCH) buffer[0] = *pages[i];
                if (step == UNMAP) checked(munmap((void *)pages[i], BLOCK), "munmap");
            }
            if (step == timed) stop();
        }
}

static void map_page(long count) { mappings(count, MAP); }
static void page_fault(long count) { mappings(count, TOUCH); }
static void unmap_page(long count) { mappings(count, UNMAP); }

static void fork_once(void) {
    if (!checked(fork(), "fork")) _exit(0);
    wait(0);
}

static void *nothing(void *argument) { return argument; }

static void thread_once(void) {
    pthread_t thread;
    checked(-pthread_create(&thread, 0, nothing, 0), "pthread_create");
    pthread_join(thread, 0);
}

static void forks(long count) { TIMED(count, fork_once()); }
static void threads(long count) { TIMED(count, thread_once()); }

/* Returns a descriptor that can always be read. */
static int ready(void) { return checked(eventfd(1, 0), "eventfd"); }

static void polls(long count) {
    struct pollfd watched[DESCRIPTORS];
    for (int i = 0; i < DESCRIPTORS; i++)
        watched[i] = (struct pollfd){.fd = ready(), .events = POLLIN};
    TIMED(count, checked(poll(watched, DESCRIPTORS, 0), "poll"));
}

static void epolls(long count) {
    struct epoll_event events[DESCRIPTORS], readable = {.events = EPOLLIN};
    int set = checked(epoll_create1(0), "epoll_create1");
    for (int i = 0; i < DESCRIPTORS; i++)
        checked(epoll_ctl(set, EPOLL_CTL_ADD, ready(), &readable), "epoll_ctl");
    TIMED(count, checked(epoll_wait(set, events, DESCRIPTORS, 0), "epoll_wait"));
}

/* Measures how late a sleep of 200 microseconds ends. */
static void timer_wakeup(long count) {
    checked(prctl(PR_SET_TIMERSLACK, 1), "prctl");
    for (long i = 0; i < count; i++) {
        int64_t due = now() + 200000;
        struct timespec time = {due / 1000000000, due % 1000000000};
        checked(-clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, 0), "clock_nanosleep");
        add_nanoseconds(now() - due);
    }
}

const struct benchmark crossings[] = {
    {"getppid", "crossing", 1, parent_id},
    {"pipe-one-cpu", "crossing", 1, pipe_one_cpu},
    {"pipe-two-cpus", "crossing", 2, pipe_two_cpus},
    {"pipe-alternating", "crossing", 2, pipe_alternating},
    {"timer-wakeup", "crossing", 1, timer_wakeup},
    {"read", "lebench", 1, read_block},
    {"write", "lebench", 1, write_block},
    {"mmap", "lebench", 1, map_page},
    {"munmap", "lebench", 1, unmap_page},
    {"page-fault", "lebench", 1, page_fault},
    {"fork", "lebench", 1, forks},
    {"thread", "lebench", 1, threads},
    {"context-switch", "lebench", 1, context_switch},
    {"poll", "lebench", 1, polls},
    {"epoll", "lebench", 1, epolls},
    {0, 0, 0, 0},
};
