// As leak.c.
use std::time::{Duration, Instant};

extern "C" {
    fn clock_gettime(clock: i32, time: *mut [i64; 2]) -> i32;
}

fn now() -> f64 {
    let mut time = [0; 2];
    unsafe { clock_gettime(1, &mut time) };
    time[0] as f64 + time[1] as f64 / 1e9
}

#[inline(never)]
fn scratch() -> Vec<String> {
    (0..40).map(|i| format!("{:1000}", i)).collect()
}

#[inline(never)]
fn remember(sessions: &mut std::collections::LinkedList<Vec<u8>>) {
    sessions.push_back(vec![7; 1200]);
}

fn main() {
    let words: Vec<u64> = std::env::args().skip(1).map(|w| w.parse().unwrap()).collect();
    let mut sessions = Default::default();
    let (mut bytes, mut longest, mut next, end) = (0, 0f64, 0.0, now() + 120.0);
    while next < end {
        let start = Instant::now();
        assert!(scratch()[39].ends_with('9'));
        remember(&mut sessions);
        if words[0] == 0 {
            sessions.clear();
        }
        bytes += 1240;
        longest = longest.max(start.elapsed().as_secs_f64());
        if now() > next {
            println!("{} {} {}", now(), bytes, longest);
            (next, longest) = (now() + 0.1, 0.0);
        }
        std::thread::sleep(Duration::from_micros(words[1]));
    }
}
