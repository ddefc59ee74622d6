//! The tests that every laterq bridge must pass, on every store.
//!
//! A bridge supplies a [`Fixture`], and a Java class that implements `java/Broker.java` with that
//! broker's own client, which stands at both ends of every case. Its tests then call
//! [`conformance_suite!`]. They can use the same [`Client`] and [`Node`] for what is their own.
//!
//! `BRIDGE_CASE=text` runs only the cases whose `store/name` contains the text.

mod cases;
mod client;
mod crashes;
mod history;
mod node;
mod page;
mod scene;
mod stores;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Result;
use laterq_core::Millis;
use laterq_relay::{Bridge, BridgeSettings};
use laterq_services::Daemon;
use laterq_services::up::SERVICES;

#[doc(hidden)]
pub use cases::run_cases;
pub use client::{Client, Inbox, Letter, Received};
#[doc(hidden)]
pub use crashes::run_crashes;
#[doc(hidden)]
pub use history::run_history;
pub use node::Node;
pub use page::Config;

/// How long a test waits for what must happen. It is long, as the machine may be busy.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub trait Fixture: 'static {
    /// The migration page. Its first `toml` block is the suite's configuration, but for `url`,
    /// `topic`, `intake` and `target`.
    const PAGE: &str;
    /// The TOML lines that give the intake's messages an id, if the broker gives them none.
    const ID_SETTINGS: &str = "";
    /// The variable that `cargo xtask up` sets for the shared broker.
    const SHARED_URL: &str;
    /// The folder of the Java sources.
    const JAVA_SOURCES: &str;
    /// It gets the broker's URL as its one argument.
    const JAVA_MAIN: &str;
    /// Each as `group:artifact:version`.
    const JAVA_ARTIFACTS: &[&str];

    fn bridge(settings: BridgeSettings) -> laterq_core::Result<Bridge>;

    /// A broker of the test's own that keeps what it has confirmed: its URL and its process.
    fn start_broker() -> Result<(String, Daemon)> {
        let service = SERVICES.iter().find(|service| service.variable == Self::SHARED_URL);
        let (url, mut daemons) = (service.expect("no service sets that variable").start)()?;
        Ok((url, daemons.remove(0)))
    }

    /// Whether a `kill -9` would leave the broker all its queues. It may confirm a new one earlier.
    fn has_saved_its_queues(_broker: &Daemon) -> bool {
        true
    }

    /// An intake or a target that carries headers, as the settings spell it.
    fn place(name: &str) -> String {
        name.to_owned()
    }

    /// Where an intake's refusals go by default.
    fn dead_letter(intake: &str) -> String;
}

/// Makes the suite's tests for a [`Fixture`].
#[macro_export]
macro_rules! conformance_suite {
    ($fixture:ty) => {
        #[tokio::test(flavor = "multi_thread")]
        #[ignore = "needs the broker, the stores' servers and a JVM"]
        async fn every_case_passes_on_every_store() {
            $crate::run_cases::<$fixture>().await;
        }

        #[tokio::test(flavor = "multi_thread")]
        #[ignore = "needs the broker, the stores' servers, a JVM and the binary"]
        async fn nothing_is_lost_or_early_when_laterq_and_the_broker_are_killed() {
            $crate::run_crashes::<$fixture>().await;
        }

        #[tokio::test(flavor = "multi_thread")]
        #[ignore = "needs the stores' servers, a JVM and the binary"]
        async fn the_history_of_three_nodes_under_faults_keeps_each_keys_order() {
            $crate::run_history::<$fixture>().await;
        }
    };
}

/// Before a broker is killed, and once all its queues have been made.
async fn await_saved_queues<F: Fixture>(broker: &Daemon) {
    let has_saved = || std::future::ready(F::has_saved_its_queues(broker).then_some(()));
    eventually("the broker save its queues", has_saved).await;
}

/// A name that no other test on a shared server has.
pub fn unique(stem: &str) -> String {
    format!("{stem}-{:010x}", fastrand::u64(..1 << 40))
}

pub fn now() -> Millis {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as Millis
}

/// Asks until `look` finds something.
pub async fn eventually<T, F>(what: &str, look: impl Fn() -> F) -> T
where
    F: Future<Output = Option<T>>,
{
    let asking = async {
        loop {
            match look().await {
                Some(found) => return found,
                None => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    };
    tokio::time::timeout(PATIENCE, asking).await.unwrap_or_else(|_| panic!("never saw {what}"))
}
