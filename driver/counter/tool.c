// A Valgrind tool that writes the stream of stream.h for an x86-64 program.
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
#include "stream.h"
#include "turns.h"

// The opcodes from movs to scas, which end an instruction that a rep prefix can repeat.
#define FIRST_STRING_OPCODE 0xA4
#define LAST_STRING_OPCODE 0xAF

// The fields of an Access, in order.
enum { READ, WRITTEN, DIRECTIONS };

static const HChar* stream_path;
static Int stream = -1;
static ThreadId marked_thread;
static Bool marked_thread_runs;
static Addr previous_instruction;

static void write_all(const void* data, uint64_t size) {
  const UChar* next = data;
  while (size) {
    Int written = VG_(write)(stream, next, size);
    if (written <= 0) VG_(exit)(1);
    next += written;
    size -= written;
  }
}

// Runs before each block of any thread. Returns where that block is to note its accesses.
static Access* before_block(Block* block) {
  if (!marked_thread_runs) return ignored;
  // Valgrind runs an instruction with a rep prefix once for each element. A CPU counts it once.
  if (block->repeats && block->address == previous_instruction) return ignored;
  previous_instruction = block->last;
  return enter(block);
}

// Tells whether a statement is a conditional branch. Valgrind ends its translation at most of
// those, but goes on after loop and jrcxz.
static Bool is_branch(const IRStmt* statement) {
  return statement->tag == Ist_Exit && statement->Ist.Exit.jk == Ijk_Boring;
}

// Makes the Block that begins with the instruction whose mark is the statement `first`.
static Block* describe(const IRSB* in, Int first, const VexGuestExtents* extents) {
  tl_assert(extents->n_used == 1);
  Block* block = VG_(calloc)("block", 1, sizeof(Block) + MAX_BLOCK + extents->len[0]);
  block->address = in->stmts[first]->Ist.IMark.addr;
  for (Int i = first; i < in->stmts_used && !is_branch(in->stmts[i]); i++) {
    const IRStmt* statement = in->stmts[i];
    if (statement->tag != Ist_IMark) continue;
    block->last = statement->Ist.IMark.addr;
    block->data[block->count++] = statement->Ist.IMark.len;
    block->size += statement->Ist.IMark.len;
  }
  tl_assert(block->size <= extents->len[0]);
  VG_(memcpy)(block->data + block->count, (void*)block->address, block->size);
  UChar last_byte = block->data[block->count + block->size - 1];
  Bool is_string = FIRST_STRING_OPCODE <= last_byte && last_byte <= LAST_STRING_OPCODE;
  block->repeats = block->count == 1 && is_string;
  if (VG_(am_find_nsegment)(block->address)->kind == SkAnonC) set_generated(block);
  return block;
}

// Sets the addresses that a statement reads and writes, where it has them.
static void find_addresses(const IRStmt* statement, IRExpr* addresses[DIRECTIONS]) {
  switch (statement->tag) {
    case Ist_WrTmp: {
      const IRExpr* value = statement->Ist.WrTmp.data;
      if (value->tag == Iex_Load) addresses[READ] = value->Iex.Load.addr;
      break;
    }
    case Ist_LoadG:
      addresses[READ] = statement->Ist.LoadG.details->addr;
      break;
    case Ist_Store:
      addresses[WRITTEN] = statement->Ist.Store.addr;
      break;
    case Ist_StoreG:
      addresses[WRITTEN] = statement->Ist.StoreG.details->addr;
      break;
    case Ist_CAS:
      addresses[READ] = statement->Ist.CAS.details->addr;
      addresses[WRITTEN] = statement->Ist.CAS.details->addr;
      break;
    case Ist_Dirty: {
      const IRDirty* call = statement->Ist.Dirty.details;
      if (call->mFx == Ifx_Read || call->mFx == Ifx_Modify) addresses[READ] = call->mAddr;
      if (call->mFx == Ifx_Write || call->mFx == Ifx_Modify) addresses[WRITTEN] = call->mAddr;
      break;
    }
    default:
      break;
  }
}

// Adds a call of `before_block`, and returns the temporary that holds its result.
static IRTemp add_call_before_block(IRSB* out, const Block* block) {
  IRTemp notes = newIRTemp(out->tyenv, Ity_I64);
  IRExpr** arguments = mkIRExprVec_1(mkIRExpr_HWord((HWord)block));
  void* function = VG_(fnptr_to_fnentry)(before_block);
  addStmtToIRSB(out, IRStmt_Dirty(unsafeIRDirty_1_N(notes, 0, "block", function, arguments)));
  return notes;
}

// Adds statements that store an address in one field of `notes[instruction]`.
static void add_note(IRSB* out, IRTemp notes, Int instruction, Int direction, IRExpr* address) {
  IRTemp field = newIRTemp(out->tyenv, Ity_I64);
  IRExpr* offset = mkIRExpr_HWord(instruction * sizeof(Access) + direction * sizeof(ULong));
  addStmtToIRSB(out, IRStmt_WrTmp(field, IRExpr_Binop(Iop_Add64, IRExpr_RdTmp(notes), offset)));
  addStmtToIRSB(out, IRStmt_Store(Iend_LE, IRExpr_RdTmp(field), address));
}

static IRSB* instrument(VgCallbackClosure* closure, IRSB* in, const VexGuestLayout* layout,
                        const VexGuestExtents* extents, const VexArchInfo* host, IRType word,
                        IRType host_word) {
  IRSB* out = deepCopyIRSBExceptStmts(in);
  IRTemp notes = IRTemp_INVALID;
  Int instruction = -1;
  Bool begins_block = True;
  Bool needs_note[DIRECTIONS] = {False, False};
  for (Int i = 0; i < in->stmts_used; i++) {
    IRStmt* statement = in->stmts[i];
    IRExpr* addresses[DIRECTIONS] = {NULL, NULL};
    find_addresses(statement, addresses);
    for (Int direction = 0; direction < DIRECTIONS; direction++) {
      if (addresses[direction] && needs_note[direction]) {
        add_note(out, notes, instruction, direction, addresses[direction]);
        needs_note[direction] = False;
      }
    }
    addStmtToIRSB(out, statement);
    if (is_branch(statement)) begins_block = True;
    if (statement->tag != Ist_IMark) continue;

    instruction++;
    needs_note[READ] = with_accesses;
    needs_note[WRITTEN] = with_accesses;
    // Not before: what precedes the first instruction checks that the code is still the same.
    if (begins_block) {
      notes = add_call_before_block(out, describe(in, i, extents));
      instruction = 0;
      begins_block = False;
    }
  }
  return out;
}

// Begins or ends a recording if the bytes that a thread writes are a mark.
static void look_for_mark(ThreadId thread, Addr bytes, SizeT size) {
  if (size >= MAX_MARK_LINE) return;
  if (!VG_(am_is_valid_for_client)(bytes, size, VKI_PROT_READ)) return;
  MarkKind kind = kind_of_mark((const char*)bytes, size);
  if (kind == NO_MARK) return;
  turns_taken = True;
  if (kind == BEGIN_MARK) {
    begin_recording((const char*)bytes, size);
    stream = VG_(fd_open)(stream_path, VKI_O_WRONLY, 0);
    marked_thread = thread;
  } else if (marked_thread != VG_INVALID_THREADID) {
    end_recording();
    VG_(close)(stream);
    marked_thread = VG_INVALID_THREADID;
  }
}

static void before_call(ThreadId thread, UInt number, UWord* arguments, UInt count) {
  turns_before_call(thread, number, arguments);
  if (number == __NR_write) look_for_mark(thread, arguments[1], arguments[2]);
}

static void after_call(ThreadId thread, UInt number, UWord* arguments, UInt count, SysRes result) {
  turns_after_call(thread, number, arguments, result);
}

static void thread_switched(ThreadId thread, ULong dispatched) {
  marked_thread_runs = thread == marked_thread;
}

static void print_no_usage(void) {}
static void finish(Int status) {}

static Bool read_option(const HChar* argument) {
  return VG_STR_CLO(argument, "--stream", stream_path) ||
         VG_BOOL_CLO(argument, "--accesses", with_accesses);
}

static void configure(void) {
  turns_begin();
  // A translation then holds straight code alone.
  VG_(clo_vex_control).guest_chase = False;
  VG_(clo_vex_control).iropt_unroll_thresh = 0;
  if (with_accesses) {
    // Otherwise a load whose result is not used would be gone before it is seen.
    VG_(clo_vex_control).iropt_register_updates_default = VexRegUpdAllregsAtEachInsn;
  }
}

static void begin(void) {
  VG_(details_name)("jitcost");
  VG_(details_description)("the blocks that a thread executes");
  VG_(details_copyright_author)("");
  VG_(details_bug_reports_to)("jitcost");
  VG_(basic_tool_funcs)(configure, instrument, finish);
  VG_(needs_command_line_options)(read_option, print_no_usage, print_no_usage);
  VG_(needs_syscall_wrapper)(before_call, after_call);
  VG_(track_start_client_code)(thread_switched);
}

VG_DETERMINE_INTERFACE_VERSION(begin)
