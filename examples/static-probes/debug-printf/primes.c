/* Debug messages that stay in the release build: until someone listens, each costs a compare and a branch. */
#include "probes.h"

#include <stdarg.h>
#include <stdio.h>

__attribute__((format(printf, 1, 2))) static void send_message(const char *format, ...) {
    char message[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    DEBUG_MESSAGE(message);
}

#define debug(...) (DEBUG_MESSAGE_ENABLED() ? send_message(__VA_ARGS__) : (void)0)

int main(void) {
    for (int number = 2; number < 10; number++) {
        int divisor = 2;
        while (number % divisor != 0)
            divisor++;
        if (divisor == number)
            printf("%d\n", number);
        else
            debug("%d is divisible by %d", number, divisor);
    }
    return 0;
}
