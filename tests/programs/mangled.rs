// A Rust function with a mangled name.
// build: rustc --edition 2021 -O $SRC -o $OUT
mod shapes {
    #[inline(never)]
    pub fn area(side: u64) -> u64 {
        crate::black_box(side) * side
    }
}

fn main() {
    assert_eq!((1..=4).map(|side| shapes::area(black_box(side))).sum::<u64>(), 30);
}

// std::hint::black_box is newer than Debian's compiler.
fn black_box<T: Copy>(value: T) -> T {
    unsafe { std::ptr::read_volatile(&value) }
}
