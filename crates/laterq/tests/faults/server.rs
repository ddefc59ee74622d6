//! The server process, and what is done to it.

use std::path::PathBuf;
use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use laterq_faults::{Address, CALL_TIMEOUT, Caller};
use laterq_testkit::history::{Event, History, Violations};
use tempfile::TempDir;
use tokio::sync::watch;

use crate::support::{Process, finish, laterq};

#[derive(Debug, Clone, Copy)]
pub enum Fault {
    Kill,
    /// And then kill the next process as it starts.
    KillTwice,
    /// Requests pile up unread, and are then lost.
    KillWhilePaused,
    ShortPause,
    /// Outlasts calls and leases, so requests are applied after their callers have given up.
    LongPause,
}

impl Fault {
    pub const ROUND: [Self; 6] = [
        Self::Kill,
        Self::Kill,
        Self::KillTwice,
        Self::KillWhilePaused,
        Self::ShortPause,
        Self::LongPause,
    ];
}

pub struct Server {
    pub kills: u64,
    pub pauses: u64,
    process: Process,
    address: watch::Sender<Option<Address>>,
    history: History,
    folder: TempDir,
}

impl Server {
    pub fn start(history: History) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut process = launch(&folder, "data");
        let address = watch::Sender::new(Some(Address::new(process.url())));
        Self { kills: 0, pauses: 0, process, address, history, folder }
    }

    pub fn caller(&self) -> Caller {
        Caller::new(self.history.clone(), self.address.subscribe())
    }

    /// Returns once a server serves again.
    pub fn suffer(&mut self, fault: Fault, rng: &mut Rng) {
        let mut up_to = |millis| Duration::from_millis(rng.u64(0..millis));
        match fault {
            Fault::Kill => self.restart_on("data"),
            Fault::KillTwice => self.restart("data", Some(up_to(100))),
            Fault::KillWhilePaused => {
                self.pause(up_to(300));
                self.restart_on("data");
            }
            Fault::ShortPause => {
                self.pause(up_to(300));
                self.process.signal("CONT");
            }
            Fault::LongPause => {
                self.pause(CALL_TIMEOUT + Duration::from_millis(200) + up_to(300));
                self.process.signal("CONT");
            }
        }
    }

    pub fn restart_on(&mut self, data: &str) {
        self.restart(data, None);
    }

    pub fn back_up(&self, into: &str) {
        let url = self.address.borrow().as_ref().unwrap().url().to_owned();
        finish(laterq(&["backup", into, "--url", &url]).current_dir(&self.folder), b"").ok();
    }

    pub fn stop_and_check(mut self) {
        self.kill();
        finish(laterq(&["check", "data"]).current_dir(&self.folder), b"").ok();
    }

    pub fn keep_evidence(&mut self, violations: &Violations) -> PathBuf {
        std::fs::write(self.folder.path().join("violations"), violations.to_string()).unwrap();
        std::fs::write(self.folder.path().join("transcript"), self.history.transcript()).unwrap();
        self.folder.disable_cleanup(true);
        self.folder.path().to_owned()
    }

    fn restart(&mut self, data: &str, kill_again_after: Option<Duration>) {
        let started = self.history.start();
        self.kill();
        self.process = launch(&self.folder, data);
        if let Some(wait) = kill_again_after {
            sleep(wait);
            self.kill();
            self.process = launch(&self.folder, data);
        }
        let address = Address::new(self.process.url());
        self.history.record(started, Event::Restart);
        self.address.send_replace(Some(address));
    }

    fn kill(&mut self) {
        // The port is about to be free for anyone, so no new call may go there.
        self.address.send_replace(None);
        self.process.kill();
        self.kills += 1;
    }

    fn pause(&mut self, length: Duration) {
        self.process.signal("STOP");
        self.pauses += 1;
        sleep(length);
    }
}

fn launch(folder: &TempDir, data: &str) -> Process {
    let serve = ["serve", "--listen", "127.0.0.1:0", "--log-level", "warn", "--data", data];
    Process::start(laterq(&serve).current_dir(folder))
}
