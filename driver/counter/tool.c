// A Valgrind tool that reports which basic blocks one thread executes between two marks. It knows
// no instruction set: jitasm/execution/stream.py reads what it writes, and decodes that.
//
// A mark is a line that the program writes, so it falls exactly between two JavaScript iterations:
//   jitcost-mark:LIMIT BURST GAP SAMPLE ONLY
//       Record BURST instructions, pass over GAP, and so on until LIMIT are recorded. Each burst
//       has a sample of SAMPLE instructions at a random place. If ONLY is 1, only the sample's
//       accesses are noted.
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
#define MARK_LENGTH (sizeof MARK - 1)
#define MAX_MARK_LINE 80
// The most instructions in a block, and in a burst.
#define MAX_BLOCK 100
#define MAX_BURST (1 << 21)

// Straight code, with a branch at its end at most. The fields from `address` on are its definition,
// which is written out as it lies here.
typedef struct {
  Addr last;    // The address of its last instruction.
  UInt number;  // From 1, once it has been recorded.
  ULong address;
  UShort size;      // In bytes.
  UChar count;      // Of instructions.
  UChar generated;  // Whether it lies in no file.
  UChar data[];     // The length of each instruction, and then the code.
} Block;

// The first address that an instruction reads, and the first that it writes.
typedef struct {
  ULong read;
  ULong written;
} Access;

// The fields of an Access, in order.
enum { READ, WRITTEN, DIRECTIONS };

// The options.
static const HChar* stream_path;
static Bool with_accesses;

// A burst is written as this header, and then the three arrays after it.
static struct {
  ULong definition_bytes;
  ULong blocks;
  ULong accesses;
  ULong executed;  // The instructions since the mark, recorded or not.
  ULong lowest;    // Generated code has run between these two addresses.
  ULong highest;
  ULong ended;  // Whether this is the last burst.
  // These count instructions from the start of the burst. The sample may reach beyond either end.
  ULong sample_end;
  ULong first_noted;  // The instruction of the first access.
} header = {.lowest = ~0ULL};
static UChar definitions[1 << 22];
static UInt blocks[MAX_BURST];
static Access accesses[MAX_BURST + MAX_BLOCK];

// A block that is not recorded notes its accesses here.
static Access ignored[MAX_BLOCK];

static Int stream = -1;
static ThreadId marked_thread;
static Bool marked_thread_runs;
static Addr previous_instruction;
static UInt blocks_numbered;

// These all count instructions.
static Long left_to_record;
static Long burst_length;
static Long gap_length;
static Long recorded_in_burst;
static ULong gap_ends_at;
static Long sample_length;

static Bool only_sample;
static UInt sample_seed;

// Every instruction of the next burst gets the same chance of lying in its sample.
static void place_sample(void) {
  ULong places = burst_length + sample_length;
  header.sample_end = (places * VG_(random)(&sample_seed)) >> 32;
  header.first_noted = 0;
}

static Bool is_in_sample(Long instruction) {
  Long end = header.sample_end;
  return end - sample_length <= instruction && instruction < end;
}

static void write_all(const void* data, ULong size) {
  const UChar* next = data;
  while (size) {
    Int written = VG_(write)(stream, next, size);
    if (written <= 0) VG_(exit)(1);  // Nobody is listening any more.
    next += written;
    size -= written;
  }
}

static void write_burst(void) {
  write_all(&header, sizeof header);
  write_all(definitions, header.definition_bytes);
  write_all(blocks, header.blocks * sizeof *blocks);
  write_all(accesses, header.accesses * sizeof *accesses);
  header.definition_bytes = 0;
  header.blocks = 0;
  header.accesses = 0;
  recorded_in_burst = 0;
  place_sample();
}

// Gives a block its number, and adds its definition to the burst.
static void define(Block* block) {
  SizeT size = offsetof(Block, data) - offsetof(Block, address) + block->count + block->size;
  if (header.definition_bytes + size > sizeof definitions) write_burst();
  VG_(memcpy)(definitions + header.definition_bytes, &block->address, size);
  header.definition_bytes += size;
  block->number = ++blocks_numbered;
}

// Runs before each block. Returns where that block is to note its accesses.
static Access* enter(Block* block) {
  if (!marked_thread_runs) return ignored;
  // Valgrind runs an instruction with a rep prefix once for each element. A CPU counts it once.
  if (block->address == previous_instruction && block->count == 1) return ignored;
  previous_instruction = block->last;
  if (recorded_in_burst >= burst_length) {
    write_burst();
    gap_ends_at = header.executed + gap_length;
  }
  header.executed += block->count;
  if (left_to_record <= 0 || header.executed <= gap_ends_at) return ignored;

  if (!block->number) define(block);
  blocks[header.blocks++] = block->number - 1;
  left_to_record -= block->count;
  Long first = recorded_in_burst;
  recorded_in_burst += block->count;
  if (!with_accesses || (only_sample && !is_in_sample(first))) return ignored;

  if (!header.accesses) header.first_noted = first;
  Access* notes = accesses + header.accesses;
  header.accesses += block->count;
  VG_(memset)(notes, 0, block->count * sizeof *notes);
  return notes;
}

// Makes the Block for some code that Valgrind has translated.
static Block* describe(const IRSB* in, const VexGuestExtents* extents) {
  tl_assert(extents->n_used == 1);
  Block* block = VG_(calloc)("block", 1, sizeof(Block) + MAX_BLOCK + extents->len[0]);
  block->address = extents->base[0];
  for (Int i = 0; i < in->stmts_used; i++) {
    const IRStmt* statement = in->stmts[i];
    if (statement->tag != Ist_IMark) continue;
    block->last = statement->Ist.IMark.addr;
    block->data[block->count++] = statement->Ist.IMark.len;
    block->size += statement->Ist.IMark.len;
  }
  tl_assert(block->size <= extents->len[0]);
  VG_(memcpy)(block->data + block->count, (void*)block->address, block->size);
  block->generated = VG_(am_find_nsegment)(block->address)->kind == SkAnonC;
  if (block->generated) {
    header.lowest = VG_MIN(header.lowest, block->address);
    header.highest = VG_MAX(header.highest, block->last);
  }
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

// Adds the statement `notes = enter(block)`.
static void add_call_to_enter(IRSB* out, IRTemp notes, const Block* block) {
  IRExpr** arguments = mkIRExprVec_1(mkIRExpr_HWord((HWord)block));
  IRDirty* call = unsafeIRDirty_1_N(notes, 0, "enter", VG_(fnptr_to_fnentry)(enter), arguments);
  addStmtToIRSB(out, IRStmt_Dirty(call));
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
  IRTemp notes = newIRTemp(out->tyenv, Ity_I64);
  Int instruction = -1;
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
    if (statement->tag != Ist_IMark) continue;

    instruction++;
    needs_note[READ] = with_accesses;
    needs_note[WRITTEN] = with_accesses;
    // Not before: what precedes the first instruction checks that the code is still the same.
    if (instruction == 0) add_call_to_enter(out, notes, describe(in, extents));
  }
  return out;
}

// Takes the numbers of a mark.
static void begin_recording(ThreadId thread, HChar* text) {
  left_to_record = VG_(strtoll10)(text, &text);
  burst_length = VG_(strtoll10)(text, &text);
  gap_length = VG_(strtoll10)(text, &text);
  sample_length = VG_(strtoll10)(text, &text);
  only_sample = VG_(strtoll10)(text, &text);
  tl_assert(0 < burst_length && burst_length <= MAX_BURST);
  place_sample();
  header.executed = 0;
  header.ended = 0;
  gap_ends_at = 0;
  stream = VG_(fd_open)(stream_path, VKI_O_WRONLY, 0);
  marked_thread = thread;
}

static void end_recording(void) {
  header.ended = 1;
  write_burst();
  VG_(close)(stream);
  marked_thread = VG_INVALID_THREADID;
}

// Begins or ends a recording if the bytes that a thread writes are a mark.
static void look_for_mark(ThreadId thread, Addr bytes, SizeT size) {
  HChar line[MAX_MARK_LINE] = "";
  if (size >= sizeof line) return;
  if (!VG_(am_is_valid_for_client)(bytes, size, VKI_PROT_READ)) return;
  VG_(memcpy)(line, (void*)bytes, size);
  if (VG_(strncmp)(line, MARK, MARK_LENGTH) != 0) return;
  turns_taken = True;
  if (VG_(isdigit)(line[MARK_LENGTH])) {
    begin_recording(thread, line + MARK_LENGTH);
  } else if (marked_thread != VG_INVALID_THREADID) {
    end_recording();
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
