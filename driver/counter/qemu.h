// The part of QEMU's interface for plugins that is used here, in its version 1, as in QEMU 7.2.
// Debian ships no header for it.
#include <stddef.h>
#include <stdint.h>

#define QEMU_INTERFACE_VERSION 1
// A callback reads no register.
#define QEMU_NO_REGISTERS 0
// A callback is for loads and for stores.
#define QEMU_LOADS_AND_STORES 3

typedef uint64_t PluginId;
// Code that QEMU translates in one piece, and one of its instructions.
typedef struct Translation Translation;
typedef struct Instruction Instruction;

// In user mode, QEMU has a virtual CPU for each thread. The main thread's has the number 0.
typedef unsigned Cpu;

typedef void OnThread(PluginId, Cpu);
typedef void OnTranslation(PluginId, Translation*);
typedef void OnInstruction(Cpu, void* data);
typedef void OnAccess(Cpu, uint32_t access, uint64_t address, void* data);
typedef void OnCall(PluginId, Cpu, int64_t number, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t,
                    uint64_t, uint64_t, uint64_t);
typedef void OnReturn(PluginId, Cpu, int64_t number, int64_t result);

void qemu_plugin_register_vcpu_init_cb(PluginId, OnThread*);
void qemu_plugin_register_vcpu_exit_cb(PluginId, OnThread*);
void qemu_plugin_register_vcpu_tb_trans_cb(PluginId, OnTranslation*);
void qemu_plugin_register_vcpu_syscall_cb(PluginId, OnCall*);
void qemu_plugin_register_vcpu_syscall_ret_cb(PluginId, OnReturn*);
void qemu_plugin_register_vcpu_insn_exec_cb(Instruction*, OnInstruction*, int flags, void* data);
void qemu_plugin_register_vcpu_mem_cb(Instruction*, OnAccess*, int flags, int kinds, void* data);

size_t qemu_plugin_tb_n_insns(const Translation*);
Instruction* qemu_plugin_tb_get_insn(const Translation*, size_t index);
uint64_t qemu_plugin_insn_vaddr(const Instruction*);
const void* qemu_plugin_insn_data(const Instruction*);
_Bool qemu_plugin_mem_is_store(uint32_t access);
