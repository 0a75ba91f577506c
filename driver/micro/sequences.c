/* The mitigations' instruction sequences, each in a loop that is written in assembly so that no
 * compiler can change it. A figure includes the loop's own decrement and branch. */
#include "micro.h"

#ifdef __x86_64__

/* The cells are all zero. Each load's result is the next load's index or offset, so the loops show
 * latency. */
static uint64_t cells[1024] __attribute__((aligned(64)));

/* The stack pointer moves past the red zone, because some bodies call. r8 and r9 start at zero. */
#define SEQUENCE(name, before, body)                                                \
    __attribute__((noinline)) void sequence_##name(long count) {                    \
        __asm__ volatile(".intel_syntax noprefix\n sub rsp, 128\n"                  \
                         " xor r8d, r8d\n xor r9d, r9d\n" before "\n"               \
                         " .balign 64\n 1:\n" body "\n dec rcx\n jnz 1b\n"          \
                         "9: add rsp, 128\n .att_syntax\n"                          \
                         : "+c"(count)                                              \
                         : "S"(cells)                                               \
                         : "rax", "rdx", "r8", "r9", "r10", "r11", "cc", "memory"); \
    }

/* Puts the address of a function that only returns into rax. */
#define CALLEE "lea rax, [rip + 7f]\n jmp 8f\n .balign 16\n 7: ret\n"

SEQUENCE(load, "", "mov r8, [rsi + r8 * 8]")
SEQUENCE(masked_load, "mov edx, 1024",
         "xor r11d, r11d\n cmp r8, rdx\n jae 9f\n cmovae r8, r11\n mov r8, [rsi + r8 * 8]")
SEQUENCE(object_guard, "mov [rsi + 8], rsi\n mov r8, rsi",
         "xor r11d, r11d\n cmp [r8], r9\n jne 9f\n cmovne r8, r11\n mov r8, [r8 + 8]")
SEQUENCE(lfence, "", "lfence")
SEQUENCE(indirect_call, CALLEE "8:", "call rax")
SEQUENCE(retpoline,
         CALLEE ".balign 16\n 2: call 4f\n"
                " 3: pause\n lfence\n jmp 3b\n 4: mov [rsp], rax\n ret\n 8:",
         "call 2b")
SEQUENCE(lfence_retpoline, CALLEE ".balign 16\n 2: lfence\n jmp rax\n 8:", "call 2b")
SEQUENCE(verw, "mov eax, ss\n mov [rsi + 16], ax", "verw word ptr [rsi + 16]")
SEQUENCE(return_stack_fill, "", ".rept 32\n call 2f\n int3\n 2:\n .endr\n add rsp, 256\n lfence")
/* The store's address arrives late, and the load after it is unrelated: only SSBD makes that load
 * wait. */
SEQUENCE(store_then_load, "",
         "imul r8, r8\n imul r8, r8\n imul r8, r8\n imul r8, r8\n"
         " mov [rsi + r8 + 4096], r9\n mov r8, [rsi + 64]")
SEQUENCE(arithmetic, "", "imul r8, r8\n imul r8, r8\n imul r8, r8\n imul r8, r8")

#endif

const struct benchmark sequences[] = {
#ifdef __x86_64__
    {"load", "sequence", 1, sequence_load},
    {"masked-load", "sequence", 1, sequence_masked_load},
    {"object-guard", "sequence", 1, sequence_object_guard},
    {"lfence", "sequence", 1, sequence_lfence},
    {"indirect-call", "sequence", 1, sequence_indirect_call},
    {"retpoline", "sequence", 1, sequence_retpoline},
    {"lfence-retpoline", "sequence", 1, sequence_lfence_retpoline},
    {"verw", "sequence", 1, sequence_verw},
    {"return-stack-fill", "sequence", 1, sequence_return_stack_fill},
    {"store-then-load", "sequence", 1, sequence_store_then_load},
    {"arithmetic", "sequence", 1, sequence_arithmetic},
#endif
    {0, 0, 0, 0},
};
