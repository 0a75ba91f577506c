// A Valgrind tool that reports which blocks of instructions one thread executes between two marks.
// It knows no instruction set: jitasm/execution/stream.py reads what it writes, and decodes that.
//
// A mark is a line that the program writes, so it falls exactly between two iterations of JavaScript:
//   jitcost-mark:LIMIT BURST GAP    record BURST instructions, pass over GAP, and so on until LIMIT are recorded
//   jitcost-mark:end
#include "pub_tool_basics.h"
#include "pub_tool_aspacemgr.h"
#include "pub_tool_libcassert.h"
#include "pub_tool_libcbase.h"
#include "pub_tool_libcfile.h"
#include "pub_tool_libcprint.h"
#include "pub_tool_machine.h"
#include "pub_tool_mallocfree.h"
#include "pub_tool_options.h"
#include "pub_tool_threadstate.h"
#include "pub_tool_tooliface.h"
#include "pub_tool_vki.h"
#include "pub_tool_vkiscnums.h"
#include "turns.h"

#define MARK "jitcost-mark:"
#define MAX_BLOCK 100
#define MAX_BURST (1 << 21)

// Straight code, with a branch at its end at most. From `address` on, it is written out as it lies here.
typedef struct {
  Addr last;
  UInt number;  // From 1, once it has been recorded.
  ULong address;
  UShort size;
  UChar count;
  UChar generated;  // Whether it lies in no file.
  UChar data[];     // The length of each instruction, and then the code.
} Block;

// The first address that an instruction reads, and the first that it writes.
typedef struct {
  ULong read, written;
} Access;

static const HChar* path;
static Bool with_accesses;

static struct {
  ULong definition_bytes, blocks, accesses, executed, lowest, highest, ended;
} head = {.lowest = ~0ULL};
static UChar definitions[1 << 22];
static UInt blocks[MAX_BURST];
static Access accesses[MAX_BURST + MAX_BLOCK], ignored[MAX_BLOCK];

static Int out = -1;
static ThreadId marked;
static Bool running;
static Addr previous;
static UInt numbered;
static Long left, burst, gap, in_burst;
static ULong resume_at;

static void put(const void* data, ULong size) {
  for (Int done; size; data = (const UChar*)data + done, size -= done) {
    if ((done = VG_(write)(out, data, size)) <= 0) VG_(exit)(1);  // Nobody is listening any more.
  }
}

static void flush(void) {
  put(&head, sizeof head);
  put(definitions, head.definition_bytes);
  put(blocks, head.blocks * sizeof *blocks);
  put(accesses, head.accesses * sizeof *accesses);
  head.definition_bytes = head.blocks = head.accesses = in_burst = 0;
}

// Runs before each block. Returns where that block is to note its accesses.
static Access* enter(Block* block) {
  if (!running) return ignored;
  // Valgrind runs an instruction with a rep prefix once for each element. A CPU counts it once.
  if (block->address == previous && block->count == 1) return ignored;
  previous = block->last;
  if (in_burst >= burst) {
    flush();
    resume_at = head.executed + gap;
  }
  head.executed += block->count;
  if (left <= 0 || head.executed <= resume_at) return ignored;
  if (!block->number) {
    SizeT size = offsetof(Block, data) - offsetof(Block, address) + block->count + block->size;
    if (head.definition_bytes + size > sizeof definitions) flush();
    VG_(memcpy)(definitions + head.definition_bytes, &block->address, size);
    head.definition_bytes += size;
    block->number = ++numbered;
  }
  blocks[head.blocks++] = block->number - 1;
  left -= block->count;
  in_burst += block->count;
  if (!with_accesses) return ignored;
  head.accesses += block->count;
  return VG_(memset)(accesses + head.accesses - block->count, 0, block->count * sizeof *accesses);
}

static Block* describe(const IRSB* in, const VexGuestExtents* extents) {
  tl_assert(extents->n_used == 1);
  Block* block = VG_(calloc)("block", 1, sizeof(Block) + MAX_BLOCK + extents->len[0]);
  block->address = extents->base[0];
  for (Int i = 0; i < in->stmts_used; i++) {
    if (in->stmts[i]->tag != Ist_IMark) continue;
    block->last = in->stmts[i]->Ist.IMark.addr;
    block->size += block->data[block->count++] = in->stmts[i]->Ist.IMark.len;
  }
  tl_assert(block->size <= extents->len[0]);
  VG_(memcpy)(block->data + block->count, (void*)block->address, block->size);
  if ((block->generated = VG_(am_find_nsegment)(block->address)->kind == SkAnonC)) {
    head.lowest = VG_MIN(head.lowest, block->address);
    head.highest = VG_MAX(head.highest, block->last);
  }
  return block;
}

static void find_addresses(const IRStmt* statement, IRExpr* found[2]) {
  switch (statement->tag) {
    case Ist_WrTmp:
      if (statement->Ist.WrTmp.data->tag == Iex_Load) found[0] = statement->Ist.WrTmp.data->Iex.Load.addr;
      break;
    case Ist_LoadG: found[0] = statement->Ist.LoadG.details->addr; break;
    case Ist_Store: found[1] = statement->Ist.Store.addr; break;
    case Ist_StoreG: found[1] = statement->Ist.StoreG.details->addr; break;
    case Ist_CAS: found[0] = found[1] = statement->Ist.CAS.details->addr; break;
    case Ist_Dirty: {
      const IRDirty* call = statement->Ist.Dirty.details;
      if (call->mFx == Ifx_Read || call->mFx == Ifx_Modify) found[0] = call->mAddr;
      if (call->mFx == Ifx_Write || call->mFx == Ifx_Modify) found[1] = call->mAddr;
      break;
    }
    default: break;
  }
}

static IRSB* instrument(VgCallbackClosure* closure, IRSB* in, const VexGuestLayout* layout,
                        const VexGuestExtents* extents, const VexArchInfo* host, IRType word, IRType host_word) {
  IRSB* made = deepCopyIRSBExceptStmts(in);
  IRTemp notes = newIRTemp(made->tyenv, Ity_I64);
  Int number = -1;
  Bool noted[2] = {True, True};
  for (Int i = 0; i < in->stmts_used; i++) {
    IRExpr* found[2] = {NULL, NULL};
    find_addresses(in->stmts[i], found);
    for (Int side = 0; side < 2; side++) {
      if (!found[side] || noted[side]) continue;
      IRTemp place = newIRTemp(made->tyenv, Ity_I64);
      IRExpr* offset = mkIRExpr_HWord(number * sizeof(Access) + side * sizeof(ULong));
      addStmtToIRSB(made, IRStmt_WrTmp(place, IRExpr_Binop(Iop_Add64, IRExpr_RdTmp(notes), offset)));
      addStmtToIRSB(made, IRStmt_Store(Iend_LE, IRExpr_RdTmp(place), found[side]));
      noted[side] = True;
    }
    addStmtToIRSB(made, in->stmts[i]);
    if (in->stmts[i]->tag != Ist_IMark) continue;
    noted[0] = noted[1] = !with_accesses;
    if (!++number) {  // Not before: what precedes the first instruction checks that the code is still the same.
      IRExpr** arguments = mkIRExprVec_1(mkIRExpr_HWord((HWord)describe(in, extents)));
      addStmtToIRSB(made, IRStmt_Dirty(unsafeIRDirty_1_N(notes, 0, "enter", VG_(fnptr_to_fnentry)(enter), arguments)));
    }
  }
  return made;
}

static void before_call(ThreadId thread, UInt number, UWord* arguments, UInt count) {
  HChar line[80] = "", *text = line + sizeof MARK - 1;
  turns_before_call(thread, number, arguments);
  if (number != __NR_write || arguments[2] >= sizeof line) return;
  if (!VG_(am_is_valid_for_client)(arguments[1], arguments[2], VKI_PROT_READ)) return;
  VG_(memcpy)(line, (void*)arguments[1], arguments[2]);
  if (VG_(strncmp)(line, MARK, sizeof MARK - 1)) return;
  turns_taken = True;
  if (VG_(isdigit)(*text)) {
    left = VG_(strtoll10)(text, &text);
    burst = VG_(strtoll10)(text, &text);
    gap = VG_(strtoll10)(text, &text);
    tl_assert(0 < burst && burst <= MAX_BURST);
    head.executed = head.ended = resume_at = 0;
    out = VG_(fd_open)(path, VKI_O_WRONLY, 0);
    marked = thread;
  } else if (marked) {
    head.ended = 1;
    flush();
    VG_(close)(out);
    marked = VG_INVALID_THREADID;
  }
}

static void after_call(ThreadId thread, UInt number, UWord* arguments, UInt count, SysRes result) {
  turns_after_call(thread, number, arguments, result);
}

static void switched(ThreadId thread, ULong dispatched) { running = thread == marked; }
static void nothing(void) {}
static void finish(Int status) {}

static Bool option(const HChar* argument) {
  return VG_STR_CLO(argument, "--stream", path) || VG_BOOL_CLO(argument, "--accesses", with_accesses);
}

static void configure(void) {
  turns_begin();
  VG_(clo_vex_control).guest_chase = False;
  VG_(clo_vex_control).iropt_unroll_thresh = 0;
  // Otherwise a load whose result is not used would be gone before it is seen.
  if (with_accesses) VG_(clo_vex_control).iropt_register_updates_default = VexRegUpdAllregsAtEachInsn;
}

static void begin(void) {
  VG_(details_name)("jitcost");
  VG_(details_description)("the blocks that a thread executes");
  VG_(details_copyright_author)("");
  VG_(details_bug_reports_to)("jitcost");
  VG_(basic_tool_funcs)(configure, instrument, finish);
  VG_(needs_command_line_options)(option, nothing, nothing);
  VG_(needs_syscall_wrapper)(before_call, after_call);
  VG_(track_start_client_code)(switched);
}

VG_DETERMINE_INTERFACE_VERSION(begin)
