/* cprobe/runtime/offsets.h: where gates.S finds members of the structs in runtime.h. fire.c checks them. */
#pragma once

#define ACTIVATION_STACK_POINTER 24
#define THREAD_CALLS 0
#define THREAD_INSTANCES 16
#define THREAD_BUSY_AT 24
#define THREAD_KEEPS_FLOATS 32
#define THREAD_RUNNING 40
#define THREAD_ERRNO_AT 56
#define THREAD_SAVED_ERRNO 64
#define THREAD_STACK_BOTTOM 104
#define THREAD_STACK_TOP 112
#define THREAD_DEAD 120
#define THREAD_QUICK 128
#define INSTANCE_NEXT 0
#define INSTANCE_OUTER 56
#define INSTANCE_QUICK_ACTION 72
#define INSTANCE_FUNCTION 80
#define INSTANCE_NUMBER 88
#define RUNTIME_IS_RUNNING 16
#define OWNER_MASK 0x3fffffff
#define RUNTIME_FORBIDS_SIDE_STACKS 19
#define LOCAL_ROOM_BOTTOM 16
#define LOCAL_ROOM_TOP 24
#define LOCAL_SIDE_STACK 32
#define LOCAL_LEFT_AT 40
#define CONTROL_ERRORS 40
#define SIDE_STACK_SIZE (256 * 1024)
