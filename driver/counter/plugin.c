// A plugin for QEMU's user mode that writes the stream of stream.h for an ARM64 program. Its one
// argument is stream=PATH. QEMU keeps the program's memory at the program's own addresses.
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "qemu.h"
#include "plugin_turns.h"
#include "stream.h"

#define ARM64_WRITE 64
#define INSTRUCTION_BYTES 4
#define NO_CPU ((Cpu)-1)
#define STREAM_OPTION "stream="

// A range of memory in which code has run.
typedef struct {
  uint64_t start;
  uint64_t end;
  bool is_anonymous;
} Mapping;

int qemu_plugin_version = QEMU_INTERFACE_VERSION;

static const char* stream_path;
static int stream = -1;
static Cpu marked_cpu = NO_CPU;
// Where the marked thread's present block notes its accesses.
static Access* notes = ignored;

// QEMU translates in one thread at a time, so these two search trees need no lock.
static void* known_blocks;
static void* known_mappings;

static void write_all(const void* data, uint64_t size) {
  const char* next = data;
  while (size) {
    ssize_t written = write(stream, next, size);
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) _exit(EXIT_FAILURE);
    next += written;
    size -= written;
  }
}

static void before_block(Cpu cpu, void* block) {
  if (cpu == marked_cpu) notes = enter(block);
}

static void after_access(Cpu cpu, uint32_t access, uint64_t address, void* place_in_block) {
  if (notes == ignored || cpu != marked_cpu) return;
  Access* note = notes + (uintptr_t)place_in_block;
  uint64_t* field = qemu_plugin_mem_is_store(access) ? &note->written : &note->read;
  if (!*field) *field = address;
}

// Ranges that overlap are equal, so an address finds the mapping that it lies in.
static int compare_mappings(const void* left, const void* right) {
  const Mapping* first = left;
  const Mapping* second = right;
  if (first->end <= second->start) return -1;
  return second->end <= first->start ? 1 : 0;
}

static Mapping* read_mapping(uint64_t address) {
  const char* format = "%" SCNx64 "-%" SCNx64 " %*s %*s %*s %" SCNu64 "%*[^\n]";
  Mapping* mapping = calloc(1, sizeof *mapping);
  FILE* maps = fopen("/proc/self/maps", "re");
  uint64_t inode = 0;
  while (mapping->end <= address) {
    if (!maps || fscanf(maps, format, &mapping->start, &mapping->end, &inode) != 3) abort();
  }
  fclose(maps);
  mapping->is_anonymous = inode == 0;
  return mapping;
}

static bool lies_in_no_file(uint64_t address) {
  Mapping byte = {.start = address, .end = address + 1};
  Mapping** known = tfind(&byte, &known_mappings, compare_mappings);
  if (known) return (*known)->is_anonymous;
  Mapping* mapping = read_mapping(address);
  // A JIT's mappings grow. The new one takes the place of those that it overlaps.
  while ((known = tfind(mapping, &known_mappings, compare_mappings))) {
    Mapping* older = *known;
    tdelete(older, &known_mappings, compare_mappings);
    free(older);
  }
  tsearch(mapping, &known_mappings, compare_mappings);
  return mapping->is_anonymous;
}

static int compare_blocks(const void* left, const void* right) {
  const Block* first = left;
  const Block* second = right;
  if (first->address != second->address) return first->address < second->address ? -1 : 1;
  if (first->count != second->count) return first->count - second->count;
  return memcmp(first->data, second->data, first->count + first->size);
}

// Returns the Block for some instructions of a translation. QEMU translates a whole page again
// whenever a JIT writes to it, and code that has not changed then keeps its Block.
static Block* describe(const Translation* translation, size_t first, size_t count) {
  Block* block = calloc(1, sizeof(Block) + count + count * INSTRUCTION_BYTES);
  block->address = qemu_plugin_insn_vaddr(qemu_plugin_tb_get_insn(translation, first));
  block->count = count;
  block->size = count * INSTRUCTION_BYTES;
  block->last = block->address + block->size - INSTRUCTION_BYTES;
  memset(block->data, INSTRUCTION_BYTES, count);
  for (size_t i = 0; i < count; i++) {
    const void* code = qemu_plugin_insn_data(qemu_plugin_tb_get_insn(translation, first + i));
    memcpy(block->data + count + i * INSTRUCTION_BYTES, code, INSTRUCTION_BYTES);
  }
  Block* kept = *(Block**)tsearch(block, &known_blocks, compare_blocks);
  if (kept != block) {
    free(block);
  } else if (lies_in_no_file(block->address)) {
    set_generated(block);
  }
  return kept;
}

// A translation is straight code. A long one is cut into several blocks.
static void instrument(PluginId plugin, Translation* translation) {
  size_t length = qemu_plugin_tb_n_insns(translation);
  for (size_t i = 0; i < length; i++) {
    Instruction* instruction = qemu_plugin_tb_get_insn(translation, i);
    uintptr_t place_in_block = i % MAX_BLOCK;
    if (place_in_block == 0) {
      size_t count = length - i < MAX_BLOCK ? length - i : MAX_BLOCK;
      Block* block = describe(translation, i, count);
      qemu_plugin_register_vcpu_insn_exec_cb(instruction, before_block, QEMU_NO_REGISTERS, block);
    }
    qemu_plugin_register_vcpu_mem_cb(instruction, after_access, QEMU_NO_REGISTERS,
                                     QEMU_LOADS_AND_STORES, (void*)place_in_block);
  }
}

// Begins or ends a recording if the bytes that a thread writes are a mark.
static void look_for_mark(Cpu cpu, const char* bytes, size_t size) {
  MarkKind kind = kind_of_mark(bytes, size);
  if (kind == NO_MARK) return;
  turns_take();
  if (kind == BEGIN_MARK) {
    begin_recording(bytes, size);
    stream = open(stream_path, O_WRONLY | O_CLOEXEC);
    marked_cpu = cpu;
  } else if (marked_cpu != NO_CPU) {
    marked_cpu = NO_CPU;
    notes = ignored;
    end_recording();
    close(stream);
  }
}

static void before_call(PluginId plugin, Cpu cpu, int64_t number, uint64_t first, uint64_t second,
                        uint64_t third, uint64_t fourth, uint64_t fifth, uint64_t sixth,
                        uint64_t seventh, uint64_t eighth) {
  turns_before_call(cpu, number, second);
  if (number == ARM64_WRITE && first == STDOUT_FILENO) {
    look_for_mark(cpu, (const char*)second, third);
  }
}

int qemu_plugin_install(PluginId plugin, const void* about_qemu, int count, char** arguments) {
  if (count != 1 || strncmp(arguments[0], STREAM_OPTION, strlen(STREAM_OPTION)) != 0) return -1;
  stream_path = strdup(arguments[0] + strlen(STREAM_OPTION));
  with_accesses = true;
  turns_begin(plugin);
  qemu_plugin_register_vcpu_tb_trans_cb(plugin, instrument);
  qemu_plugin_register_vcpu_syscall_cb(plugin, before_call);
  qemu_plugin_register_vcpu_syscall_ret_cb(plugin, turns_after_call);
  return 0;
}
