// Makes the work of other threads take no time for the main one: after it wakes a thread, it waits
// until all sleep. When the optimiser's thread gets done decides what is compiled next, so
// otherwise no two runs would be the same.
#include "pub_tool_basics.h"
#include "pub_tool_libcfile.h"
#include "pub_tool_libcproc.h"
#include "pub_tool_mallocfree.h"
#include "pub_tool_threadstate.h"
#include "pub_tool_tooliface.h"
#include "pub_tool_vki.h"
#include "pub_tool_vkiscnums.h"
#include "turns.h"

#define MAIN_THREAD 1
// The main thread yields this often before it also sleeps.
#define SPINS 100
// A thread may be waiting for the main one in a way that is not seen here.
#define PATIENCE_MILLISECONDS 5000

// Of Valgrind's core, which offers a tool no way of its own to let other threads run.
extern void VG_(vg_yield)(void);

Bool turns_taken;
static Bool* awake;
// The threads that are awake, without the main one.
static Int others;
// The threads that were woken and have yet to notice.
static Int waking;

static void set_awake(ThreadId thread, Bool now) {
  if (thread != MAIN_THREAD && now != awake[thread]) {
    others += now ? 1 : -1;
  }
  awake[thread] = now;
}

static Bool is_futex(UInt number, const UWord* arguments, UWord plain, UWord with_bits) {
  UWord operation = arguments[1] & ~(VKI_FUTEX_PRIVATE_FLAG | VKI_FUTEX_CLOCK_REALTIME);
  return number == __NR_futex && (operation == plain || operation == with_bits);
}

static Bool wakes(UInt number, const UWord* arguments) {
  return is_futex(number, arguments, VKI_FUTEX_WAKE, VKI_FUTEX_WAKE_BITSET);
}

static Bool waits(UInt number, const UWord* arguments) {
  return is_futex(number, arguments, VKI_FUTEX_WAIT, VKI_FUTEX_WAIT_BITSET);
}

static void wait_until_others_sleep(void) {
  UInt deadline = VG_(read_millisecond_timer)() + PATIENCE_MILLISECONDS;
  for (Int tries = 0; others || waking > 0; tries++) {
    if (VG_(read_millisecond_timer)() >= deadline) break;
    // The thread that was woken may be waiting for this very CPU.
    if (!others && tries > SPINS) VG_(poll)(NULL, 0, 1);
    VG_(vg_yield)();
  }
  waking = 0;
}

// Other threads run during a call only if Valgrind thinks that it may block. These two do not.
void turns_before_call(ThreadId thread, UInt number, const UWord* arguments) {
  if (number != __NR_madvise && !wakes(number, arguments)) set_awake(thread, False);
}

void turns_after_call(ThreadId thread, UInt number, const UWord* arguments, SysRes result) {
  if (number != __NR_exit) set_awake(thread, True);
  if (sr_isError(result)) return;
  if (waits(number, arguments)) waking--;
  if (!wakes(number, arguments)) return;
  waking += sr_Res(result);
  if (thread == MAIN_THREAD && turns_taken) wait_until_others_sleep();
}

static void created(ThreadId parent, ThreadId child) { set_awake(child, True); }
static void ended(ThreadId thread) { set_awake(thread, False); }

void turns_begin(void) {
  awake = VG_(calloc)("awake", VG_N_THREADS, sizeof *awake);
  VG_(track_pre_thread_ll_create)(created);
  VG_(track_pre_thread_ll_exit)(ended);
}
