// Does under QEMU what turns.c does under Valgrind: after the main thread wakes another, it waits
// until all sleep. Here the threads really run at once, and one sleeps only in a futex.
#include <linux/futex.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <time.h>

#include "qemu.h"
#include "plugin_turns.h"

#define MAIN_THREAD 0
#define ARM64_FUTEX 98
#define PAUSE_NANOSECONDS 20000
// A thread may be waiting for the main one in a way that is not seen here.
#define PATIENCE_SECONDS 5

static bool turns_taken;
// The threads that are awake, without the main one.
static atomic_int others;
// The threads that were woken and have yet to notice.
static atomic_int waking;
// The operation of the futex call that this thread is in.
static _Thread_local int operation;

static bool waits(void) { return operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET; }
static bool wakes(void) { return operation == FUTEX_WAKE || operation == FUTEX_WAKE_BITSET; }

static void add_awake(Cpu cpu, int change) {
  if (cpu != MAIN_THREAD) others += change;
}

static void wait_until_others_sleep(void) {
  time_t deadline = time(NULL) + PATIENCE_SECONDS;
  // A woken thread counts as awake before it stops counting as waking, so `waking` is read first.
  while ((waking > 0 || others > 0) && time(NULL) < deadline) {
    nanosleep(&(struct timespec){.tv_nsec = PAUSE_NANOSECONDS}, NULL);
  }
  waking = 0;
}

void turns_before_call(Cpu cpu, int64_t number, uint64_t second_argument) {
  if (number != ARM64_FUTEX) return;
  operation = second_argument & FUTEX_CMD_MASK;
  if (waits()) add_awake(cpu, -1);
}

void turns_after_call(PluginId plugin, Cpu cpu, int64_t number, int64_t result) {
  if (number != ARM64_FUTEX) return;
  if (waits()) add_awake(cpu, 1);
  if (result < 0) return;
  if (waits()) waking--;
  if (!wakes()) return;
  waking += result;
  if (cpu == MAIN_THREAD && turns_taken) wait_until_others_sleep();
}

static void created(PluginId plugin, Cpu cpu) { add_awake(cpu, 1); }
static void ended(PluginId plugin, Cpu cpu) { add_awake(cpu, -1); }

void turns_take(void) { turns_taken = true; }

void turns_begin(PluginId plugin) {
  qemu_plugin_register_vcpu_init_cb(plugin, created);
  qemu_plugin_register_vcpu_exit_cb(plugin, ended);
}
