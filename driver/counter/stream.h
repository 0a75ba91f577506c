// Reports which basic blocks one thread executes between two marks. The Valgrind tool and the QEMU
// plugin each include this once, so that `enter` is inlined. It knows no instruction set:
// jitasm/execution/stream.py reads what it writes, and decodes that.
//
// A mark is a line that the program writes, so it falls exactly between two JavaScript iterations:
//   jitcost-mark:LIMIT BURST GAP SAMPLE ONLY
//       Record BURST instructions, pass over GAP, and so on until LIMIT are recorded. Each burst
//       has a sample of SAMPLE instructions at a random place. If ONLY is 1, only the sample's
//       accesses are noted.
//   jitcost-mark:end
//
// A Valgrind tool has no C library, so nothing here may call one but for memcpy and memset.
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MARK "jitcost-mark:"
#define MARK_LENGTH (sizeof MARK - 1)
#define MAX_MARK_LINE 80
// The most instructions in a block, and in a burst.
#define MAX_BLOCK 100
#define MAX_BURST (1 << 21)

// The file that includes this one defines it. It ends the process if nobody reads any more.
static void write_all(const void* data, uint64_t size);

// Straight code, with a branch at its end at most. The fields from `address` on are its definition,
// which is written out as it lies here.
typedef struct {
  uint64_t last;    // The address of its last instruction.
  uint32_t number;  // From 1, once it has been recorded.
  bool repeats;     // Whether it is one instruction that runs again for each element of a string.
  uint64_t address;
  uint16_t size;      // In bytes.
  uint8_t count;      // Of instructions.
  uint8_t generated;  // Whether it lies in no file.
  uint8_t data[];     // The length of each instruction, and then the code.
} Block;

// The first address that an instruction reads, and the first that it writes.
typedef struct {
  uint64_t read;
  uint64_t written;
} Access;

typedef enum { NO_MARK, BEGIN_MARK, END_MARK } MarkKind;

// Whether accesses are noted at all.
static bool with_accesses;

// A burst is written as this header, and then the three arrays after it.
static struct {
  uint64_t definition_bytes;
  uint64_t blocks;
  uint64_t accesses;
  uint64_t executed;  // The instructions since the mark, recorded or not.
  uint64_t lowest;    // Generated code has run between these two addresses.
  uint64_t highest;
  uint64_t ended;  // Whether this is the last burst.
  // These count instructions from the start of the burst. The sample may reach beyond either end.
  uint64_t sample_end;
  uint64_t first_noted;  // The instruction of the first access.
} header = {.lowest = UINT64_MAX};
static uint8_t definitions[1 << 22];
static uint32_t blocks[MAX_BURST];
static Access accesses[MAX_BURST + MAX_BLOCK];

// A block that is not recorded notes its accesses here.
static Access ignored[MAX_BLOCK];

static uint32_t blocks_numbered;

// These all count instructions.
static int64_t left_to_record;
static int64_t burst_length;
static int64_t gap_length;
static int64_t recorded_in_burst;
static uint64_t gap_ends_at;
static int64_t sample_length;

static bool only_sample;

// A linear congruential generator, with the constants of the C standard's example.
static uint32_t next_random(void) {
  static uint32_t state;
  state = 1103515245 * state + 12345;
  return state;
}

// Every instruction of the next burst gets the same chance of lying in its sample.
static void place_sample(void) {
  uint64_t places = burst_length + sample_length;
  header.sample_end = (places * next_random()) >> 32;
  header.first_noted = 0;
}

static bool is_in_sample(int64_t instruction) {
  int64_t end = header.sample_end;
  return end - sample_length <= instruction && instruction < end;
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
  size_t size = offsetof(Block, data) - offsetof(Block, address) + block->count + block->size;
  if (header.definition_bytes + size > sizeof definitions) write_burst();
  __builtin_memcpy(definitions + header.definition_bytes, &block->address, size);
  header.definition_bytes += size;
  block->number = ++blocks_numbered;
}

// Flags a block as lying in no file.
static void set_generated(Block* block) {
  block->generated = true;
  if (block->address < header.lowest) header.lowest = block->address;
  if (block->last > header.highest) header.highest = block->last;
}

// Runs before each block of the marked thread. Returns where that block is to note its accesses.
static inline Access* enter(Block* block) {
  if (recorded_in_burst >= burst_length) {
    write_burst();
    gap_ends_at = header.executed + gap_length;
  }
  header.executed += block->count;
  if (left_to_record <= 0 || header.executed <= gap_ends_at) return ignored;

  if (!block->number) define(block);
  blocks[header.blocks++] = block->number - 1;
  left_to_record -= block->count;
  int64_t first = recorded_in_burst;
  recorded_in_burst += block->count;
  if (!with_accesses || (only_sample && !is_in_sample(first))) return ignored;

  if (!header.accesses) header.first_noted = first;
  Access* notes = accesses + header.accesses;
  header.accesses += block->count;
  __builtin_memset(notes, 0, block->count * sizeof *notes);
  return notes;
}

static bool is_digit(char character) { return '0' <= character && character <= '9'; }

// Tells whether the bytes that a thread writes are a mark.
static MarkKind kind_of_mark(const char* bytes, size_t size) {
  if (size <= MARK_LENGTH || size >= MAX_MARK_LINE) return NO_MARK;
  for (size_t i = 0; i < MARK_LENGTH; i++) {
    if (bytes[i] != MARK[i]) return NO_MARK;
  }
  return is_digit(bytes[MARK_LENGTH]) ? BEGIN_MARK : END_MARK;
}

// Returns the number at `*text`, and moves that past it and past one space.
static int64_t take_number(const char** text) {
  int64_t number = 0;
  for (; is_digit(**text); ++*text) number = 10 * number + (**text - '0');
  if (**text == ' ') ++*text;
  return number;
}

// Takes the numbers of a mark.
static void begin_recording(const char* mark, size_t size) {
  char line[MAX_MARK_LINE] = "";
  __builtin_memcpy(line, mark, size);
  const char* text = line + MARK_LENGTH;
  left_to_record = take_number(&text);
  burst_length = take_number(&text);
  gap_length = take_number(&text);
  sample_length = take_number(&text);
  only_sample = take_number(&text);
  if (burst_length <= 0 || burst_length > MAX_BURST) burst_length = MAX_BURST;
  place_sample();
  header.executed = 0;
  header.ended = false;
  gap_ends_at = 0;
}

static void end_recording(void) {
  header.ended = true;
  write_burst();
}
