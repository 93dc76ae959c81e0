/* bpf/intrinsics.c: the functions that routines call and cannot write: the kernel's helpers, and single instructions.
 * has(@member) and sizeof(@member) are constants, which routine.c works out. */
#include "base/text.h"
#include "bpf/generator.h"

/* A letter for each of a helper's arguments: an `i`nteger, an offset in `m`emory, a si`z`e, a size that is `n`ot 0, the
 * descriptor of a `M`ap, the index of a `p`ointer that the hook was given; or the `h`ook's own, which is implied. */
static const struct helper {
    const char *name;
    enum bpf_func_id id;
    const char *arguments;
} helpers[] = {
    {"copy", BPF_FUNC_probe_read_kernel, "mzm"},
    {"copy_text", BPF_FUNC_probe_read_kernel_str, "mzm"}, /* returns the length with the NUL */
    {"read_kernel", BPF_FUNC_probe_read_kernel, "mzi"},   /* these leave zeroes where they fail */
    {"read_kernel_text", BPF_FUNC_probe_read_kernel_str, "mzi"},
    {"read_user", BPF_FUNC_probe_read_user, "mzi"},
    {"read_user_text", BPF_FUNC_probe_read_user_str, "mzi"},
    {"read_user_waiting", BPF_FUNC_copy_from_user, "mzi"},
    {"write_user", BPF_FUNC_probe_write_user, "imn"},
    {"clock", BPF_FUNC_ktime_get_ns, ""},
    {"cpu", BPF_FUNC_get_smp_processor_id, ""},
    {"current_ids", BPF_FUNC_get_current_pid_tgid, ""},
    {"current_task", BPF_FUNC_get_current_task, ""},
    {"current_name", BPF_FUNC_get_current_comm, "mn"},
    {"random", BPF_FUNC_get_prandom_u32, ""},
    {"send_signal", BPF_FUNC_send_signal, "i"},
    {"ring_output", BPF_FUNC_ringbuf_output, "Mmzi"},
    {"ring_query", BPF_FUNC_ringbuf_query, "Mi"},
    {"map_delete", BPF_FUNC_map_delete_elem, "Mm"},
    {"map_update", BPF_FUNC_map_update_elem, "Mmmi"},
    {"get_stack", BPF_FUNC_get_stack, "hmzi"},
    {"get_task_stack", BPF_FUNC_get_task_stack, "pmzi"},
    {"cookie", BPF_FUNC_get_attach_cookie, "h"},
};

static void generate_size(struct generator *g, int target, struct value size, bool may_be_zero) {
    generate_value(g, target, size);
    if (size.kind == VALUE_CONSTANT && size.number > 0 && (uint64_t)size.number <= g->layout->slack)
        return;
    ebpf_label fits = ebpf_label_new(g->out);
    ebpf_alu_constant(g->out, BPF_ADD, target, may_be_zero ? 0 : -1);
    ebpf_branch_constant(g->out, BPF_JLT, target, (int64_t)g->layout->slack, fits);
    ebpf_set(g->out, target, 0);
    ebpf_bind(g->out, fits);
    ebpf_alu_constant(g->out, BPF_ADD, target, may_be_zero ? 0 : 1);
}

static void generate_helper(struct generator *g, const struct helper *helper, const struct value *arguments) {
    int target = R1;
    for (const char *kind = helper->arguments; *kind; kind++, target++) {
        if (*kind == 'h')
            ebpf_alu(g->out, BPF_MOV, target, HOOK_ARGUMENT);
        else if (*kind == 'i')
            generate_value(g, target, *arguments++);
        else if (*kind == 'm')
            generate_pointer(g, target, *arguments++);
        else if (*kind == 'M')
            ebpf_set_map(g->out, target, BPF_PSEUDO_MAP_FD, (int)arguments++->number);
        else if (*kind == 'p')
            ebpf_load(g->out, 8, target, HOOK_ARGUMENT, 8 * arguments++->number);
        else
            generate_size(g, target, *arguments++, *kind == 'z');
    }
    ebpf_call_helper(g->out, helper->id);
}

/* The verifier allows little to be done with a pointer, until it has been through a map. */
static void generate_as_integer(struct generator *g) {
    ebpf_store(g->out, 8, CONTEXT, CONTEXT_WORD(word), R0);
    ebpf_load(g->out, 8, R0, CONTEXT, CONTEXT_WORD(word));
}

/* @structure.member(address) */
static void generate_member(struct generator *g, const char *name, struct value address) {
    struct ebpf_member member = names_member(g, name);
    generate_value(g, R3, address);
    ebpf_alu_constant(g->out, BPF_ADD, R3, member.offset);
    ebpf_alu(g->out, BPF_MOV, R1, CONTEXT);
    ebpf_alu_constant(g->out, BPF_ADD, R1, CONTEXT_WORD(word));
    ebpf_set(g->out, R2, MIN(member.size, 8));
    ebpf_call_helper(g->out, BPF_FUNC_probe_read_kernel);
    ebpf_load(g->out, 8, R0, CONTEXT, CONTEXT_WORD(word));
    ebpf_extend(g->out, R0, member.size, member.is_signed);
}

/* current(@task_struct.member) and saved(@pt_regs.member), of integers, are plain loads. saved() is their address. */
static void generate_of_running_thread(struct generator *g, const struct term *call) {
    ebpf_call_helper(g->out, BPF_FUNC_get_current_task_btf);
    if (string_equals(call->name, "saved")) {
        ebpf_alu(g->out, BPF_MOV, R1, R0);
        ebpf_call_helper(g->out, BPF_FUNC_task_pt_regs);
    }
    if (!call->first) {
        generate_as_integer(g);
        return;
    }
    struct ebpf_member member = names_member(g, call->first->name);
    ebpf_load(g->out, member.size, R0, R0, member.offset);
}

/* fetch_add(offset, amount) and exchange_if(offset, expected, new) return the old word. */
static void generate_atomic(struct generator *g, const struct value *arguments, size_t count) {
    generate_value(g, R1, arguments[0]);
    generate_masked_pointer(g, R1, 8);
    generate_value(g, R0, arguments[1]);
    if (count == 3)
        generate_value(g, R2, arguments[2]);
    ebpf_atomic(g->out, count == 3 ? BPF_CMPXCHG : BPF_ADD | BPF_FETCH, 8, R1, count == 3 ? R2 : R0);
}

static void generate_error_clauses(struct generator *g) {
    for (size_t i = 0; i < g->setup->error_clause_count; i++) {
        ebpf_label next = ebpf_label_new(g->out);
        generate_function_call(g, clause_function(g, g->setup->error_clauses[i]));
        ebpf_branch_constant(g->out, BPF_JNE, R0, CLAUSE_FAULTED, next);
        CALL(g, "fault_again");
        ebpf_bind(g->out, next);
    }
}

bool generate_intrinsic(struct generator *g, const struct term *call, const struct value *arguments, size_t count) {
    const char *name = call->name;
    for (const struct helper *helper = helpers; helper < helpers + COUNT_OF(helpers); helper++) {
        if (string_equals(helper->name, name) && count == strlen(helper->arguments) - (*helper->arguments == 'h')) {
            generate_helper(g, helper, arguments);
            return true;
        }
    }
    if (name[0] == '@' && count == 1) {
        generate_member(g, name, arguments[0]);
    } else if (string_equals(name, "current") || string_equals(name, "saved")) {
        generate_of_running_thread(g, call);
    } else if (string_equals(name, "given") && count == 1) { /* a word of what the hook was given */
        ebpf_load(g->out, 8, R0, HOOK_ARGUMENT, 8 * arguments[0].number);
        if (!g->hook->argument_type)
            generate_as_integer(g);
    } else if ((string_equals(name, "fetch_add") && count == 2) || (string_equals(name, "exchange_if") && count == 3)) {
        generate_atomic(g, arguments, count);
    } else if (string_equals(name, "signed_shift") && count == 2) {
        generate_value(g, R0, arguments[0]);
        generate_operation(g, BPF_ARSH, arguments[1]);
    } else if (string_equals(name, "run_error_clauses")) {
        generate_error_clauses(g);
    } else {
        return false;
    }
    return true;
}
