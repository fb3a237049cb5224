// All that the unwinder knows about a processor. C, for BPF and the host.
// Registers go by their DWARF numbers, from each architecture's psABI.
#pragma once

#include <linux/types.h>

#define BZ_INLINE static inline __attribute__((always_inline))

// A BPF build is told its processor; the host build is for its own.
#if defined(__x86_64__) || defined(__TARGET_ARCH_x86)

#define BZ_X86_64 1
enum {
  BZ_ELF_MACHINE = 62,
  BZ_REGISTERS = 16,
  BZ_SAVED_REGISTERS = 5,  // those that a walk restores, besides the frame pointer
  BZ_REG_FP = 6,
  BZ_REG_SP = 7,
  BZ_RED_ZONE = 128,

  // The caller's frame pointer and the return address lie this far from the frame pointer. If
  // that record is at the frame's top, it also gives the caller's stack pointer.
  BZ_FRAME_RECORD = 0,
  BZ_FRAME_RECORD_AT_TOP = 1,

  // The kernel's struct pt_regs, in words.
  BZ_PT_REGS_WORDS = 21,
  BZ_PT_REGS_PC = 16,

  // The registers in a signal frame: bytes from the trampoline's stack pointer, then words.
  BZ_SIGNAL_STACK = 16,  // uc_stack
  BZ_SIGNAL_CONTEXT = 40,
  BZ_SIGNAL_PC = 16,

  BZ_PERF_REGISTER_PC = 8,
};

// rbx and r12 to r15. The dynamic linker and much assembly keep their frame's address in one.
BZ_INLINE __u32 bz_saved_register(__u32 index) { return index == 0 ? 3 : 11 + index; }

// Packed tables from a DWARF register to its word. Register 0 is the lowest byte or digit.
BZ_INLINE __u32 bz_pt_regs_word(__u32 reg) {
  return ((reg < 8 ? 0x13040e0d050b0c0aULL : 0x0001020306070809ULL) >> (reg % 8 * 8)) & 0xff;
}
BZ_INLINE __u32 bz_signal_word(__u32 reg) { return (0x76543210fa89becdULL >> (reg * 4)) & 0xf; }

// perf's number for the register.
BZ_INLINE __u32 bz_perf_register(__u32 reg) {
  return reg < 8 ? (0x76541230U >> (reg * 4)) & 0xf : reg + 8;
}

BZ_INLINE __u64 bz_strip_signature(__u64 address) { return address; }

#elif defined(__aarch64__) || defined(__TARGET_ARCH_arm64)

#define BZ_ARM64 1
enum {
  BZ_ELF_MACHINE = 183,
  BZ_REGISTERS = 32,
  BZ_SAVED_REGISTERS = 3,  // some runtimes find their frames by the last two
  BZ_REG_FP = 29,
  BZ_REG_LINK = 30,
  BZ_REG_SP = 31,
  BZ_RED_ZONE = 0,

  BZ_FRAME_RECORD = 0,
  BZ_FRAME_RECORD_AT_TOP = 0,  // GCC and Go put it below the locals

  BZ_PT_REGS_WORDS = 34,
  BZ_PT_REGS_PC = 32,

  BZ_SIGNAL_STACK = 144,
  BZ_SIGNAL_CONTEXT = 312,  // past siginfo, the start of ucontext, and the fault address
  BZ_SIGNAL_PC = 32,

  BZ_PERF_REGISTER_PC = 32,
};

BZ_INLINE __u32 bz_saved_register(__u32 index) { return 19 + index; }
BZ_INLINE __u32 bz_pt_regs_word(__u32 reg) { return reg; }
BZ_INLINE __u32 bz_signal_word(__u32 reg) { return reg; }
BZ_INLINE __u32 bz_perf_register(__u32 reg) { return reg; }

// Pointer authentication signs return addresses in the bits above the address space, which a
// kernel may make as small as 36 bits. Only a program that asks for more than 48 gets them.
#define BZ_ADDRESS_MASK ((1ULL << 48) - 1)
#ifdef __bpf__
// The loader sets this to what the host's function keeps.
static const volatile __u64 bz_address_mask __attribute__((section(".rodata.mask"))) =
    BZ_ADDRESS_MASK;
BZ_INLINE __u64 bz_strip_signature(__u64 address) { return address & bz_address_mask; }
#else
BZ_INLINE __u64 bz_strip_signature(__u64 address) {
  register __u64 link __asm__("x30") = address & BZ_ADDRESS_MASK;
  __asm__("hint #7" : "+r"(link));  // xpaclri, which does nothing on a processor that cannot sign
  return link;
}
#endif

#elif (defined(__riscv) && __riscv_xlen == 64) || defined(__TARGET_ARCH_riscv)

#define BZ_RISCV64 1
enum {
  BZ_ELF_MACHINE = 243,
  BZ_REGISTERS = 32,
  BZ_SAVED_REGISTERS = 1,
  BZ_REG_FP = 8,
  BZ_REG_LINK = 1,
  BZ_REG_SP = 2,
  BZ_REG_THREAD = 4,
  BZ_RED_ZONE = 0,

  BZ_FRAME_RECORD = -16,
  BZ_FRAME_RECORD_AT_TOP = 1,

  // Everywhere, the program counter takes the place of x0, which is always zero.
  BZ_PT_REGS_WORDS = 32,
  BZ_PT_REGS_PC = 0,

  BZ_SIGNAL_STACK = 144,
  BZ_SIGNAL_CONTEXT = 304,  // past siginfo and the start of ucontext
  BZ_SIGNAL_PC = 0,

  BZ_PERF_REGISTER_PC = 0,
};

BZ_INLINE __u32 bz_saved_register(__u32 index) { return 9 + index; }
BZ_INLINE __u32 bz_pt_regs_word(__u32 reg) { return reg; }
BZ_INLINE __u32 bz_signal_word(__u32 reg) { return reg; }
BZ_INLINE __u32 bz_perf_register(__u32 reg) { return reg; }
BZ_INLINE __u64 bz_strip_signature(__u64 address) { return address; }

#else
#error "Brazier cannot unwind on this processor"
#endif
