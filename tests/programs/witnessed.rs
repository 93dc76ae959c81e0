// Rust's library at work: a map, sorting, formatting, and a panic that is caught.
// build: rustc --edition 2021 -O $SRC -o $OUT
use std::collections::BTreeMap;

fn main() {
    std::panic::set_hook(Box::new(|_| {}));
    let mut lengths: BTreeMap<String, Vec<usize>> = BTreeMap::new();
    for (place, word) in "one two three two one zero".split(' ').enumerate() {
        lengths.entry(word.to_uppercase()).or_default().push(place * word.len());
    }
    let mut rows: Vec<_> = lengths.into_iter().collect();
    rows.sort_by_key(|(_, places)| places.iter().sum::<usize>());
    let is_caught = std::panic::catch_unwind(|| rows[rows.len()].1.len()).is_err();
    println!("{rows:?} {is_caught} {:.3}", "2.5e-1".parse::<f64>().unwrap());
}
