/* recording/input/xlib.h: the little of libX11 and libXtst that input needs. They are loaded on demand, so dowse
 * builds and runs without X. The layouts are those of X11/extensions/record.h. */
#pragma once

#include "base/error.h"

struct x_display;

struct x_range8 {
    uint8_t first, last;
};

struct x_range {
    struct x_range8 core_requests, core_replies;
    uint16_t extension_requests[3], extension_replies[3];
    struct x_range8 delivered_events, device_events, errors;
    int client_started, client_died;
};

struct x_intercept {
    unsigned long id_base, server_time, client_sequence;
    int category, is_swapped;
    unsigned char *data;
    unsigned long words; /* of four bytes */
};

enum { X_KEY_PRESS = 2, X_KEY_RELEASE, X_BUTTON_PRESS, X_BUTTON_RELEASE, X_MOTION };
enum { X_MAP_WINDOW = 8, X_ALL_CLIENTS = 3, X_WITH_SERVER_TIME = 1 };
enum { X_FROM_SERVER, X_FROM_CLIENT, X_START_OF_DATA = 4 };

typedef void x_interceptor(void *self, struct x_intercept *intercept);
typedef int x_error_handler(struct x_display *display, void *event);

/* X(result, name, parameters) */
#define XLIB_FUNCTIONS(X)                                                                                              \
    X(struct x_display *, XOpenDisplay, (const char *))                                                                \
    X(int, XCloseDisplay, (struct x_display *))                                                                        \
    X(int, XSync, (struct x_display *, int))                                                                           \
    X(x_error_handler *, XSetErrorHandler, (x_error_handler *))                                                        \
    X(unsigned long, XDefaultRootWindow, (struct x_display *))                                                         \
    X(int, XQueryPointer,                                                                                              \
      (struct x_display *, unsigned long, unsigned long *, unsigned long *, int *, int *, int *, int *, unsigned *))   \
    X(int, XRecordQueryVersion, (struct x_display *, int *, int *))                                                    \
    X(unsigned long, XRecordCreateContext, (struct x_display *, int, unsigned long *, int, struct x_range **, int))    \
    X(int, XRecordEnableContextAsync, (struct x_display *, unsigned long, x_interceptor *, void *))                    \
    X(void, XRecordProcessReplies, (struct x_display *))                                                               \
    X(int, XRecordDisableContext, (struct x_display *, unsigned long))                                                 \
    X(void, XRecordFreeData, (struct x_intercept *))                                                                   \
    X(int, XTestQueryExtension, (struct x_display *, int *, int *, int *, int *))                                      \
    X(int, XTestFakeKeyEvent, (struct x_display *, unsigned, int, unsigned long))                                      \
    X(int, XTestFakeButtonEvent, (struct x_display *, unsigned, int, unsigned long))                                   \
    X(int, XTestFakeMotionEvent, (struct x_display *, int, int, int, unsigned long))

struct xlib {
#define XLIB_MEMBER(result, name, parameters) result(*name) parameters; // NOLINT(bugprone-macro-parentheses)
    XLIB_FUNCTIONS(XLIB_MEMBER)
#undef XLIB_MEMBER
};

/* The libraries stay loaded. */
bool xlib_load(struct xlib *xlib, struct error *err);
