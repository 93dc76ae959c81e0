// For each number on a line: threads, a channel, and a panic that unwinds through a destructor.
use std::{collections::BTreeMap, io, panic, process, sync::mpsc, thread};

struct Teller(mpsc::Sender<usize>, usize);

impl Drop for Teller {
    fn drop(&mut self) {
        self.0.send(self.1).unwrap();
    }
}

fn main() {
    panic::set_hook(Box::new(|_| {}));
    for line in io::stdin().lines() {
        let n: usize = line.unwrap().parse().unwrap();
        let (sender, receiver) = mpsc::channel();
        for index in 0..4 {
            let sender = sender.clone();
            thread::spawn(move || {
                let names: BTreeMap<_, _> = (0..n * 1000).map(|i| (format!("{}", i * i % 977), i)).collect();
                let _teller = Teller(sender, names.values().sum());
                assert!(index % 2 == 0);
            });
        }
        drop(sender);
        println!("{}", receiver.iter().sum::<usize>());
    }
    process::exit(3);
}
