//! laterq inside your program: the engine and the embedded store, with no server and no socket.
//!
//! A [`Broker`] gives the same [`Client`] as `laterq-client` does for a server. All of that crate
//! is exported here too.
//!
//! ```
//! use laterq_broker::{Broker, Content, Message, Receive};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! let broker = Broker::open(folder.path()).await?;
//! let orders = broker.client().topic("orders");
//! orders.send(Message::text("close A-1001").delay("10ms")).await?;
//!
//! let due = orders.group("closer").receive(Receive::new()).await?;
//! assert_eq!(due[0].text()?, "close A-1001");
//! broker.close().await?;
//! # Ok(())
//! # }
//! ```

#![warn(missing_docs)]

mod calls;

use std::path::PathBuf;
use std::sync::Arc;
use std::{fmt, io};

pub use laterq_client::*;
use laterq_embedded::{EmbeddedStore, Options};
use laterq_engine::{Engine, Settings};
use laterq_routes::Router;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use crate::calls::Calls;

/// A broker on a data folder, which it locks. Dropping it closes it in the background.
pub struct Broker {
    /// `None` once closed.
    engine: Option<Engine>,
    client: Client,
    runtime: Handle,
}

impl Broker {
    /// Opens a data folder, or creates it, and starts to work on the current tokio runtime.
    ///
    /// The folder has the format of `laterq serve --data`.
    pub async fn open(folder: impl Into<PathBuf>) -> io::Result<Self> {
        Self::start(Options::new(folder)).await
    }

    /// Like [`open`](Self::open), but [`Client::advance_clock`] works. Refused on a folder that
    /// was created without a test clock.
    pub async fn open_with_test_clock(folder: impl Into<PathBuf>) -> io::Result<Self> {
        let mut options = Options::new(folder);
        options.test_clock = true;
        Self::start(options).await
    }

    /// A client whose calls go straight to this broker.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// Saves the groups' progress and unlocks the folder. Its clients fail from then on, so stop
    /// the workers first.
    pub async fn close(mut self) -> io::Result<()> {
        match self.engine.take() {
            Some(engine) => engine.close().await.map_err(io::Error::other),
            None => Ok(()),
        }
    }

    async fn start(options: Options) -> io::Result<Self> {
        let store = tokio::task::spawn_blocking(move || EmbeddedStore::open(options)).await?;
        let store = Arc::new(store.map_err(io::Error::other)?);
        let mut settings = Settings::default();
        // A poll in this process holds no connection.
        settings.capacity.waiting_polls = Semaphore::MAX_PERMITS;
        let engine = Engine::start(store, settings).map_err(io::Error::other)?;
        let client = Client::in_process(Arc::new(Calls {
            engine: engine.clone(),
            router: Router::with(&[]),
        }));
        Ok(Self { engine: Some(engine), client, runtime: Handle::current() })
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        if let Some(engine) = self.engine.take() {
            engine.stop();
            self.runtime.spawn(async move { engine.close().await });
        }
    }
}

impl fmt::Debug for Broker {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Broker").finish_non_exhaustive()
    }
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/guides/rust-broker.md")]
struct Manual;
