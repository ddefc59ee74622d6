//! Seeing each takeover of a set, as a busy machine also has some that no test has asked for.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use laterq_services::Laterq;
use laterq_testkit::history::History;

/// A node logs this after the last leader has served, and before it serves itself.
const SIGN: &str = "this node leads its set";
const LOOK_EVERY: Duration = Duration::from_millis(10);

/// Follows the nodes' logs, and puts each takeover into the history.
pub(crate) struct Takeovers {
    shared: Arc<Shared>,
    thread: JoinHandle<()>,
}

#[derive(Default)]
struct Shared {
    is_over: AtomicBool,
    /// Each line, which begins with its time, and its node.
    seen: Mutex<Vec<(String, usize)>>,
}

impl Takeovers {
    /// The founding of the set is not counted.
    pub fn watch(nodes: &[Laterq], history: History) -> Self {
        let open = |node: &Laterq| BufReader::new(File::open(node.log_path()).unwrap());
        let mut logs: Vec<_> = nodes.iter().map(|node| (open(node), Vec::new())).collect();
        let (shared, mut since) = (Arc::<Shared>::default(), history.start());
        let watcher = shared.clone();
        let thread = thread::spawn(move || {
            loop {
                // A test that fails sets no flag.
                let is_last = watcher.is_over.load(Relaxed) || Arc::strong_count(&watcher) == 1;
                let (next, mut seen) = (history.start(), watcher.seen.lock().unwrap());
                let before = seen.len();
                for (index, (log, unended)) in logs.iter_mut().enumerate() {
                    while log.read_until(b'\n', unended).unwrap() > 0 && unended.ends_with(b"\n") {
                        let line = String::from_utf8_lossy(&std::mem::take(unended)).into_owned();
                        seen.extend(line.contains(SIGN).then_some((line, index)));
                    }
                }
                let started = std::mem::replace(&mut since, next);
                if seen.len() > before {
                    history.record_takeover(started);
                }
                drop(seen);
                if is_last {
                    return;
                }
                thread::sleep(LOOK_EVERY);
            }
        });
        Self { shared, thread }
    }

    /// The node that has taken the lead last.
    pub fn leader(&self) -> Option<usize> {
        self.shared.seen.lock().unwrap().iter().max().map(|(_, node)| *node)
    }

    pub fn count(&self) -> usize {
        self.shared.seen.lock().unwrap().len().saturating_sub(1)
    }

    /// Takes a last look, and gives the count.
    pub fn finish(self) -> usize {
        self.shared.is_over.store(true, Relaxed);
        self.thread.join().unwrap();
        self.shared.seen.lock().unwrap().len() - 1
    }
}
