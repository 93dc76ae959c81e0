// C++ names, and parameters that the language passes by address.
// build: g++ -O2 -g $SRC -o $OUT
#include <cassert>

#define TRACED __attribute__((noipa))

namespace geo {
struct Base {
    int id = 7;
};
struct Shape : Base {
    int side = 3;
    TRACED int area() const {
        return side * side;
    }
};
struct Handle {
    long value;
    ~Handle() {
        value = 0;
    }
};
TRACED int scale(int x) {
    return x * 2;
}
TRACED double scale(double x) {
    return x * 3;
}
TRACED long use(Handle handle, const Shape &shape, int last) {
    return handle.value + shape.side + last;
}
TRACED int operator/(const Shape &shape, int parts) {
    return shape.side / parts;
}
template <class T> struct Box {
    template <class U> TRACED static U twice(U x) {
        return x + x;
    }
};
} // namespace geo

int main() {
    geo::Shape shape;
    assert(shape.area() == 9);
    assert(geo::scale(1) + geo::scale(2) == 6 && geo::scale(1.0) == 3);
    assert(geo::use(geo::Handle{40}, shape, 5) == 48);
    int *volatile third = new int(shape / 3);
    delete third;
    assert([](const char *text) { return text[0]; }("a") == 'a');
    assert(geo::Box<char>::twice(1) + geo::Box<geo::Box<int>>::twice(1L) == 4);
}
