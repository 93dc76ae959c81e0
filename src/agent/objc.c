/* agent/objc.c: what happens in GCC's Objective-C runtime: messages to nil, and methods that are added. x86-64. */
#include "abi/objc.h"

#include "agent/agent.h"

static uint64_t read_word(const void *self, uint64_t address) {
    const struct abi_context *context = self;
    uint64_t word = 0;
    return agent_peek(context->tid, &word, address, sizeof(word)) ? word : 0;
}

/* The gate has seen that the receiver is nil. */
void agent_on_nil_message(struct abi_frame *frame) {
    struct abi_context *context = agent_begin(frame);
    if (!context)
        return;
    for (int i = 0; i < ABI_PLAIN_ARGUMENTS; i++)
        context->arguments[i] = 0;
    context->arguments[0] = abi_selector_name(agent_site(frame)->destination, frame->rsi, read_word, context);
    context->arguments[1] = frame->rsi;
    agent_finish(context, frame->site);
}

/* The receiver comes by reference, which the function itself is about to follow. */
void agent_on_super_message(struct abi_frame *frame) {
    if (frame->rdi >= ABI_PAGE && *(const uint64_t *)frame->rdi == 0)
        agent_on_nil_message(frame);
}

/* Before the change, so that dowse has armed the implementation by the time that a message can reach it. */
static void tell_dowse(const struct abi_frame *frame, enum abi_request_kind kind) {
    struct abi_request *request = agent_thread() ? agent_request_open(kind) : NULL;
    if (!request)
        return;
    request->values[1] = (int64_t)frame->rdi;
    request->values[2] = (int64_t)frame->rsi;
    request->values[3] = (int64_t)frame->rdx;
    request->values[4] = (int64_t)frame->rcx;
    if (agent_request_ask(request))
        agent_request_close(request);
}

void agent_on_add_method(struct abi_frame *frame) {
    tell_dowse(frame, ABI_REQUEST_ADD_METHOD);
}

void agent_on_set_method(struct abi_frame *frame) {
    tell_dowse(frame, ABI_REQUEST_SET_METHOD);
}
