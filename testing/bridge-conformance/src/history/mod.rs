//! The history checker, end to end: the broker's own client at both ends, three laterq processes
//! on one store, and kills, pauses and broker restarts in mid-flow.
//!
//! | Variable | Default | |
//! |---|---|---|
//! | `LATERQ_FAULT_SEED` | 1 | Picks the messages and the faults |
//! | `LATERQ_FAULT_SECONDS` | 15 | The length of the load. Each kind of fault happens at least once. |
//! | `LATERQ_FAULT_STORE` | `redis` | Or `postgres` |
//!
//! No verdict depends on speed. Messages on shared keys are due in a day, so every cancel is in
//! time. At the end all are made due, and exactly those must arrive that the order of sending leaves.

mod fleet;
mod script;

use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use laterq_services::Daemon;
use tokio::task::block_in_place;
use tokio::time::{Instant, sleep_until};

use crate::scene::Scene;
use crate::{Client, Fixture, await_saved_queues, now};
use fleet::Fleet;
use script::Script;

const WAVE_EVERY: Duration = Duration::from_millis(250);
/// In waves. It outlasts the reader's lease.
const TAKEOVER: u32 = 26;
/// In waves. It outlasts the broker's patience with a silent connection too.
const LONG_PAUSE: u32 = 100;

pub async fn run_history<F: Fixture>() {
    let seed = setting("LATERQ_FAULT_SEED", 1);
    let length = Duration::from_secs(setting("LATERQ_FAULT_SECONDS", 15));
    let store = setting("LATERQ_FAULT_STORE", "redis".to_owned()).leak();
    assert!(matches!(&*store, "redis" | "postgres"), "LATERQ_FAULT_STORE: {store} is not shared");

    let (url, broker) = block_in_place(F::start_broker).unwrap();
    let client = Arc::new(Client::start::<F>(&url).await);
    let scene = Scene::with_defaults::<F>(client, &url, store).await;
    let fleet = Fleet::start(&scene);
    let mut rng = Rng::with_seed(seed);
    let mut run = Run { script: Script::new(rng.fork()), rng, scene, fleet, broker };
    // A wave is sent only once the intake has been made.
    run.send_waves(1).await;
    await_saved_queues::<F>(&run.broker).await;
    let restarts = run.suffer(length).await;
    run.drain().await;

    let Run { script, fleet, scene, .. } = &run;
    eprintln!(
        "{}, {store}, seed {seed}: {script}, {} delivered again; {fleet}, {restarts} broker restarts",
        scene.config.get("kind"),
        scene.inbox.repeats,
    );
    // Where the broker gives no ids, a crash may store a message twice.
    let violations = script.violations(F::ID_SETTINGS.is_empty());
    let shown = violations[..violations.len().min(20)].join("\n");
    assert!(violations.is_empty(), "{} violations with seed {seed}:\n{shown}", violations.len());
}

struct Run {
    rng: Rng,
    script: Script,
    scene: Scene,
    fleet: Fleet,
    broker: Daemon,
}

#[derive(Clone, Copy)]
enum Fault {
    Kill,
    Pause { waves: u32 },
    RestartBroker,
}

impl Run {
    /// Gives the number of the broker's restarts.
    async fn suffer(&mut self, length: Duration) -> usize {
        let end = Instant::now() + length;
        let pause = Fault::Pause { waves: TAKEOVER };
        let mut faults = vec![Fault::RestartBroker, pause, Fault::Kill];
        let (mut is_first_round, mut restarts) = (true, 0);
        while is_first_round || Instant::now() < end {
            let calm = self.rng.u32(4..12);
            self.send_waves(calm).await;
            let fault = faults.pop().expect("it is refilled");
            restarts += usize::from(matches!(fault, Fault::RestartBroker));
            self.inflict(fault).await;
            if faults.is_empty() {
                faults = [[Fault::Kill; 4].as_slice(), &[pause; 2]].concat();
                faults.extend([Fault::Pause { waves: LONG_PAUSE }, Fault::RestartBroker]);
                self.rng.shuffle(&mut faults);
                is_first_round = false;
            }
        }
        restarts
    }

    /// A fault follows a wave by moments, while that is being taken in.
    async fn inflict(&mut self, fault: Fault) {
        self.scene.send(self.script.wave()).await;
        tokio::time::sleep(Duration::from_millis(self.rng.u64(..30))).await;
        let victim = self.fleet.pick(&mut self.rng);
        match fault {
            Fault::Kill => {
                self.fleet.kill(victim);
                let waves = self.rng.u32(..TAKEOVER + 8);
                self.send_waves(waves).await;
                self.fleet.restart(victim);
            }
            Fault::Pause { waves } => {
                self.fleet.pause(victim);
                self.send_waves(waves).await;
                self.fleet.resume(victim);
            }
            Fault::RestartBroker => {
                block_in_place(|| self.broker.restart()).unwrap();
                self.scene.client.reconnect().await;
            }
        }
    }

    async fn send_waves(&mut self, count: u32) {
        for _ in 0..count {
            let next = Instant::now() + WAVE_EVERY;
            self.scene.send(self.script.wave()).await;
            sleep_until(next).await;
        }
    }

    async fn drain(&mut self) {
        // The second round follows whatever the broker has delivered again.
        'rounds: for _ in 0..2 {
            self.scene.send(self.script.last_wave()).await;
            while self.script.awaits_timers() {
                let Some(arrived) = self.scene.inbox.try_take().await else { break 'rounds };
                self.script.note(&arrived);
            }
        }
        self.script.release_at(now());
        let released = self.fleet.release(self.scene.config.get("topic"), &self.script.keys());
        while self.script.released_arrivals() < released {
            let Some(arrived) = self.scene.inbox.try_take().await else { return };
            self.script.note(&arrived);
        }
    }
}

fn setting<T: FromStr>(variable: &str, default: T) -> T {
    let parse = |text: String| text.parse().unwrap_or_else(|_| panic!("{variable}: is not valid"));
    std::env::var(variable).map_or(default, parse)
}
