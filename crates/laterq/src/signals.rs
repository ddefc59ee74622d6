//! Ctrl-C and SIGTERM, for the commands that must put things in order before they stop.

use std::io;

use tokio::sync::watch;

use crate::exit::Exit;

/// Counts the requests to stop. Once one exists, those signals no longer end the process.
#[derive(Clone)]
pub struct Signals(watch::Receiver<u32>);

impl Signals {
    #[cfg(unix)]
    pub fn catch() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};

        let (sender, receiver) = watch::channel(0);
        for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
            let (mut signal, sender) = (signal(kind)?, sender.clone());
            tokio::spawn(async move {
                while signal.recv().await.is_some() {
                    sender.send_modify(|count| *count += 1);
                }
            });
        }
        Ok(Self(receiver))
    }

    #[cfg(not(unix))]
    pub fn catch() -> io::Result<Self> {
        let (sender, receiver) = watch::channel(0);
        tokio::spawn(async move {
            while tokio::signal::ctrl_c().await.is_ok() {
                sender.send_modify(|count| *count += 1);
            }
        });
        Ok(Self(receiver))
    }

    pub fn any(&self) -> bool {
        *self.0.borrow() > 0
    }

    /// Waits until `count` signals have come in all.
    pub async fn reach(&self, count: u32) {
        if self.0.clone().wait_for(|seen| *seen >= count).await.is_err() {
            std::future::pending().await
        }
    }

    /// Waits for a first signal, and gives the error to end with.
    pub async fn interruption(&self) -> anyhow::Error {
        self.reach(1).await;
        Exit::Interrupted.because("interrupted")
    }

    /// Runs blocking `work`. After a signal it is left to end with the process.
    pub async fn unless_stopped<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> anyhow::Result<T> {
        tokio::select! {
            biased;
            error = self.interruption() => Err(error),
            outcome = tokio::task::spawn_blocking(work) => Ok(outcome?),
        }
    }
}
