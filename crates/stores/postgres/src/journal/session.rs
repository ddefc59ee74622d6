//! A connection that its caller's thread drives, so that a call passes through no other thread.

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::time::timeout;
use tokio_postgres::Row;

use crate::arguments::Argument;
use crate::connection::{Connection, Failure};
use crate::settings::Settings;

pub(super) struct Session {
    settings: Arc<Settings>,
    connection: Option<Connection>,
    /// `None` only while it is dropped.
    runtime: Option<Runtime>,
}

impl Session {
    pub fn new(settings: Arc<Settings>) -> std::io::Result<Self> {
        let runtime = Some(Builder::new_current_thread().enable_all().build()?);
        Ok(Self { settings, connection: None, runtime })
    }

    pub fn is_connected(&self) -> bool {
        self.connection.is_some()
    }

    pub fn disconnect(&mut self) {
        self.connection = None;
    }

    pub fn query(
        &mut self,
        patience: Duration,
        sql: &str,
        arguments: &[&dyn Argument],
    ) -> Result<Vec<Row>, Failure> {
        let sql = self.settings.in_schema(sql);
        self.run(patience, async |connection| connection.query(&sql, arguments).await)
    }

    /// After a failure the connection is dropped, which rolls back. A statement is never cancelled:
    /// a commit that waits for a standby would then be seen before the standby has it.
    pub fn run<T>(
        &mut self,
        patience: Duration,
        work: impl AsyncFnOnce(&Connection) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let hosts = &self.settings.server;
        self.runtime.as_ref().ok_or(Failure::Closed)?.block_on(async {
            let connection = match self.connection.take() {
                Some(connection) => connection,
                None => hosts.connect().await?,
            };
            let reply = timeout(patience, work(&connection)).await.unwrap_or_else(|_| {
                hosts.try_others_first();
                Err(Failure::Silence(patience))
            });
            self.connection = reply.is_ok().then_some(connection);
            // Lets a dropped connection's task close its socket.
            if reply.is_err() {
                tokio::task::yield_now().await;
            }
            reply
        })
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // A plain drop would panic on a thread of another runtime.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
