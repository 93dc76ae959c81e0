// Methods with equal bodies, which gcc folds: all but one become a jump to that one. Some end in a tail call.
// build: gcc -std=gnu11 -O2 -I/usr/include/GNUstep $SRC -o $OUT -lgnustep-base -lobjc
#import <Foundation/Foundation.h>

static volatile long sink;

@interface Twins : NSObject
- (long)target:(long)x;
@end

__attribute__((noipa)) static long pass_on(Twins *twins, long x) { return [twins target:x]; }

#define LONG_BODY                                                                                                      \
    for (long i = 0; i < x; i++)                                                                                       \
        sink = sink * 3 + i, sink ^= x, sink += i * x, sink -= 7

@implementation Twins
- (long)first:(long)x { LONG_BODY; return x * 100; }
- (long)second:(long)x { LONG_BODY; return x * 100; }
- (long)third:(long)x { LONG_BODY; return x * 100; }
- (long)target:(long)x { return x + 1; }
- (long)relay:(long)x { LONG_BODY; return pass_on(self, x); }
- (long)forward:(long)x { LONG_BODY; return pass_on(self, x); }
@end

int main(void) {
    Twins *twins = [Twins new];
    SEL selectors[] = {@selector(first:), @selector(second:), @selector(third:), @selector(relay:), @selector(forward:)};
    const long calls[] = {3, 5, 7, 11, 13};
    // One call site, so that every call has the same stack pointer and return address.
    for (long round = 0; round < 13; round++)
        for (int i = 0; i < 5; i++)
            if (round < calls[i])
                ((long (*)(id, SEL, long))objc_msg_lookup(twins, selectors[i]))(twins, selectors[i], round);
    return 0;
}
