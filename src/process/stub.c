#include "process/stub.h"

#include <signal.h>
#include <string.h>
#include <sys/syscall.h>

enum cpu_register { RAX = 0, RCX = 1, RDX = 2, RSI = 6, RDI = 7, R8 = 8, R9 = 9, R10 = 10, R11 = 11 };
enum { REX = 0x40, REX_B = 1, REX_W = 8, MOV_IMMEDIATE = 0xb8 };

static const enum cpu_register argument_registers[6] = {RDI, RSI, RDX, R10, R8, R9};

#define EMIT(code, ...) text_append(code, (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))

static void emit_move(struct text *code, enum cpu_register target, uint64_t value) {
    bool wide = value > UINT32_MAX;
    if (wide || target >= R8)
        EMIT(code, REX | (wide ? REX_W : 0) | (target >= R8 ? REX_B : 0));
    EMIT(code, MOV_IMMEDIATE | (target & 7));
    text_append(code, &value, wide ? sizeof(uint64_t) : sizeof(uint32_t));
}

static void emit_load_int(struct text *code, enum cpu_register target, uint64_t address) {
    EMIT(code, 0xa1); /* mov eax, [address] */
    text_append(code, &address, sizeof(address));
    EMIT(code, REX | (target >= R8 ? REX_B : 0), 0x89, 0xc0 | (target & 7)); /* mov target, eax */
}

static void emit_syscall(struct text *code) {
    EMIT(code, 0x0f, 0x05);
}

static void emit_call(struct text *code, const struct stub_call *call, bool registers_are_set) {
    for (size_t i = 0; i < COUNT_OF(argument_registers) && !registers_are_set; i++) {
        if (call->indirect >> i & 1)
            emit_load_int(code, argument_registers[i], call->arguments[i]);
        else
            emit_move(code, argument_registers[i], call->arguments[i]);
    }
    if (!registers_are_set)
        emit_move(code, RAX, (uint64_t)call->number);
    emit_syscall(code);
    if (call->result) {
        EMIT(code, 0xa3); /* mov [result], eax */
        text_append(code, &call->result, sizeof(call->result));
    }
}

static void emit_return(struct text *code, const struct user_regs_struct *resume, uint64_t signal_mask) {
    EMIT(code, 0x48, 0x8d, 0x35, 0, 0, 0, 0); /* lea rsi, [the mask] */
    size_t after_reference = code->length;
    emit_move(code, RDI, SIG_SETMASK);
    emit_move(code, RDX, 0);
    emit_move(code, R10, sizeof(signal_mask));
    emit_move(code, RAX, SYS_rt_sigprocmask);
    emit_syscall(code);

    const uint64_t arguments[] = {resume->rdi, resume->rsi, resume->rdx, resume->r10, resume->r8, resume->r9};
    for (size_t i = 0; i < COUNT_OF(arguments); i++)
        emit_move(code, argument_registers[i], arguments[i]);
    emit_move(code, RAX, resume->rax);
    emit_move(code, RCX, resume->rcx);
    emit_move(code, R11, resume->r11);
    EMIT(code, 0xff, 0x25, 0, 0, 0, 0); /* jmp [the word that follows] */
    text_append(code, &resume->rip, sizeof(resume->rip));

    uint32_t distance = (uint32_t)(code->length - after_reference);
    memcpy(code->bytes + after_reference - sizeof(distance), &distance, sizeof(distance));
    text_append(code, &signal_mask, sizeof(signal_mask));
    text_append(code, STUB_MARK, sizeof(STUB_MARK));
}

struct user_regs_struct stub_assemble(const struct stub_call *calls, size_t count,
                                      const struct user_regs_struct *resume, uint64_t signal_mask, uint64_t address,
                                      struct text *code) {
    for (size_t i = 0; i < count; i++)
        emit_call(code, &calls[i], i == 0);
    emit_return(code, resume, signal_mask);

    struct user_regs_struct entry = *resume;
    entry.rip = address;
    entry.orig_rax = UINT64_MAX; /* in no system call, so the kernel rewinds nothing */
    entry.rax = (uint64_t)calls->number;
    entry.rdi = calls->arguments[0];
    entry.rsi = calls->arguments[1];
    entry.rdx = calls->arguments[2];
    entry.r10 = calls->arguments[3];
    entry.r8 = calls->arguments[4];
    entry.r9 = calls->arguments[5];
    return entry;
}
