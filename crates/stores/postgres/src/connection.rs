//! One connection to the server, and the ways in which it fails.

use std::error::Error as _;
use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_postgres::types::ToSql;
use tokio_postgres::{AsyncMessage, Client, Config, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::arguments::Argument;

/// One host, and one way to secure a connection to it.
pub(crate) struct Route {
    pub config: Config,
    pub tls: MakeRustlsConnect,
}

/// Dropping it closes the socket, which a server that is busy or blocked does not notice.
pub(crate) struct Connection {
    pub route: Arc<Route>,
    pub client: Client,
    /// The payloads that a LISTEN hears. They end with the connection.
    pub notifications: mpsc::UnboundedReceiver<String>,
    has_skipped_standby: Arc<AtomicBool>,
    driver: Driver,
}

impl Connection {
    pub async fn open(route: &Arc<Route>) -> Result<Self, Failure> {
        let (client, mut socket) = route.config.connect(route.tls.clone()).await?;
        let (heard, notifications) = mpsc::unbounded_channel();
        let has_skipped_standby = Arc::<AtomicBool>::default();
        let noted = has_skipped_standby.clone();
        let driver = Driver(tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|context| socket.poll_message(context)).await {
                match message {
                    AsyncMessage::Notification(it) => _ = heard.send(it.payload().to_owned()),
                    // The warning has no code of its own, and its text is translated.
                    AsyncMessage::Notice(it) if it.routine() == Some("SyncRepWaitForLSN") => {
                        noted.store(true, Ordering::SeqCst);
                    }
                    _ => {}
                }
            }
        }));
        Ok(Self { route: route.clone(), client, notifications, has_skipped_standby, driver })
    }

    /// Runs one statement, unprepared so that it works through PgBouncer.
    pub async fn query(&self, sql: &str, arguments: &[&dyn Argument]) -> Result<Vec<Row>, Failure> {
        let typed = arguments.iter().map(|&it| (it as &(dyn ToSql + Sync), it.sql_type()));
        let reply = self.client.query_typed(sql, &Vec::from_iter(typed)).await;
        // A commit whose wait is cancelled, as by a statement_timeout, is reported as a success.
        if self.has_skipped_standby.load(Ordering::SeqCst) {
            return Err(Failure::Unconfirmed);
        }
        Ok(reply?)
    }

    /// Cancels the statement under way, and returns once the server has let go of the connection.
    pub async fn abandon(self) {
        let Self { route, client, mut driver, .. } = self;
        let token = client.cancel_token();
        // Without a client, the driver ends after the last reply.
        drop(client);
        let cancel = async {
            // Repeated, as one that comes too early or ends only a commit's wait is used up.
            for doublings in 0.. {
                sleep(FIRST_CANCEL_AFTER * (1 << doublings.min(6))).await;
                _ = timeout(LONGEST_CANCEL, token.cancel_query(route.tls.clone())).await;
            }
        };
        tokio::select! {
            _ = &mut driver.0 => {}
            () = cancel => {}
        }
    }
}

#[derive(Debug)]
pub(crate) enum Failure {
    Client(tokio_postgres::Error),
    /// Committed on the primary, and perhaps nowhere else.
    Unconfirmed,
    Silence(Duration),
    /// Why no host could be used.
    Unreachable(String),
    Closed,
}

impl Failure {
    /// The SQLSTATE, if the server has answered.
    pub fn code(&self) -> Option<&str> {
        let Self::Client(error) = self else { return None };
        Some(error.code()?.code())
    }

    pub fn tls_error(&self) -> Option<&rustls::Error> {
        let Self::Client(error) = self else { return None };
        error.source()?.downcast_ref::<std::io::Error>()?.get_ref()?.downcast_ref()
    }
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Client(error)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Client(error) => match (error.as_db_error(), error.source()) {
                (Some(refusal), _) => formatter.write_str(refusal.message()),
                (None, Some(source)) => write!(formatter, "{error}: {source}"),
                (None, None) => error.fmt(formatter),
            },
            Self::Unconfirmed => formatter.write_str(
                "no synchronous standby has confirmed the commit; bring one back, or change \
                 synchronous_standby_names",
            ),
            Self::Silence(waited) => write!(formatter, "no answer in {} s", waited.as_secs()),
            Self::Unreachable(causes) => formatter.write_str(causes),
            Self::Closed => formatter.write_str("the store is closed"),
        }
    }
}

/// Most statements have ended by then.
const FIRST_CANCEL_AFTER: Duration = Duration::from_millis(200);
const LONGEST_CANCEL: Duration = Duration::from_secs(3);

struct Driver(JoinHandle<()>);

impl Drop for Driver {
    fn drop(&mut self) {
        self.0.abort();
    }
}
