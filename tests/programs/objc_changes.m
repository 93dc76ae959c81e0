/* Changes its classes at run time, before and after it waits for a line.
 * build: gcc -std=gnu11 -O2 -I/usr/include/GNUstep $SRC -o $OUT -lgnustep-base -lobjc && strip $OUT
 */
#import <Foundation/Foundation.h>
#include <objc/runtime.h>
#include <stdio.h>

@interface Box : NSObject
- (int)size;
@end

@implementation Box
- (int)size {
    return 1;
}
@end

@interface Box (Later)
- (int)early;
+ (int)late;
- (int)made;
@end

static volatile int calls;

#define BODY(name, value)                                                                                              \
    static int name(id self, SEL selector) {                                                                           \
        calls++;                                                                                                       \
        return value;                                                                                                  \
    }
BODY(early, 10)
BODY(late, 20)
BODY(made, 30)
BODY(new_size, 40)

int main(void) {
    Box *box = [Box new];
    class_addMethod([Box class], @selector(early), (IMP)early, "i16@0:8");
    puts("done");
    fflush(stdout);
    getchar();
    class_replaceMethod(object_getClass([Box class]), @selector(late), (IMP)late, "i16@0:8");
    Class crate = objc_allocateClassPair([Box class], "Crate", 0);
    class_addMethod(crate, @selector(made), (IMP)made, "i16@0:8");
    objc_registerClassPair(crate);
    int sum = [box size];
    method_setImplementation(class_getInstanceMethod([Box class], @selector(size)), (IMP)new_size);
    sum += [box early];
    sum += [Box late];
    sum += [(Box *)[crate new] made];
    sum += [box size];
    return sum != 101;
}
