// A Rust function with a mangled name.
// build: rustc --edition 2021 -O $SRC -o $OUT
mod shapes {
    #[inline(never)]
    pub fn area(side: u64) -> u64 {
        std::hint::black_box(side) * side
    }
}

fn main() {
    assert_eq!((1..=4).map(|side| shapes::area(std::hint::black_box(side))).sum::<u64>(), 30);
}
