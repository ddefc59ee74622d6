//! Sending statements to the server, and turning its failures into the store's errors.

use std::error::Error as _;
use std::time::Duration;

use deadpool_postgres::{Manager, Object, Pool, PoolError};
use laterq_core::{Error, ErrorKind, Quotas, Result};
use laterq_remote::StoreClock;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Config, Row};

use crate::arguments::Argument;
use crate::schema::in_schema;
use crate::settings::Settings;

pub(crate) struct Link {
    pub settings: Settings,
    pub clock: StoreClock,
    pub quotas: Quotas,
    /// What `$now` stands for in a statement.
    now_sql: &'static str,
    pool: Pool,
    /// Why no call can be served, if none can.
    outage: watch::Sender<Option<Error>>,
}

/// What a statement is about, for the wording of its errors.
#[derive(Clone, Copy, Default)]
pub(crate) struct About<'a> {
    pub topic: &'a str,
    pub group: &'a str,
}

impl<'a> About<'a> {
    pub fn topic(topic: &'a str) -> Self {
        Self { topic, group: "" }
    }
}

impl Link {
    /// With `has_stand_in`, the server takes the clock's word for the time.
    pub fn new(
        settings: Settings,
        clock: StoreClock,
        has_stand_in: bool,
        quotas: Quotas,
    ) -> Result<Self> {
        let manager = Manager::new(settings.server.clone(), settings.tls.clone());
        let pool = Pool::builder(manager).max_size(settings.pool_size).build();
        let pool = pool.map_err(|cause| Error::invalid(format!("store: {cause}")))?;
        let now_sql = if has_stand_in { "$1" } else { "laterq.now_us($1)" };
        Ok(Self { settings, clock, quotas, now_sql, pool, outage: watch::Sender::new(None) })
    }

    /// Runs one statement, unprepared so that it works through PgBouncer. `$now` is the time in
    /// microseconds, and `arguments` are `$2` onwards.
    pub async fn query(
        &self,
        about: About<'_>,
        sql: &str,
        arguments: &[&dyn Argument],
    ) -> Result<Vec<Row>> {
        let mut outage = self.outage.subscribe();
        let outage = async { outage.wait_for(Option::is_some).await.ok()?.clone() };
        tokio::select! {
            biased;
            Some(error) = outage => Err(error),
            reply = timeout(LONGEST_CALL, self.send(about, sql, arguments)) => {
                reply.unwrap_or_else(|_| Err(self.silence(LONGEST_CALL)))
            }
        }
    }

    pub async fn row(
        &self,
        about: About<'_>,
        sql: &str,
        arguments: &[&dyn Argument],
    ) -> Result<Row> {
        let row = self.query(about, sql, arguments).await?.pop();
        row.ok_or_else(|| Error::unavailable("PostgreSQL gave no row; its schema was changed"))
    }

    /// A connection outside the pool. It ends when the client is dropped.
    pub async fn connect(&self, config: &Config) -> Result<(Client, Driver)> {
        let connected = config.connect(self.settings.tls.clone()).await;
        let (client, connection) = connected.map_err(|cause| self.failure(&cause))?;
        Ok((client, Driver(tokio::spawn(async { _ = connection.await }))))
    }

    pub fn sql(&self, text: &str) -> String {
        in_schema(text, &self.settings.schema)
    }

    /// Fails all calls, those under way too, or with `None` serves them again.
    /// Returns whether that is a change.
    pub fn set_outage(&self, error: Option<Error>) -> bool {
        if error.is_some() {
            _ = self.pool.retain(|_, _| false);
        }
        let is_out = error.is_some();
        self.outage.send_replace(error).is_some() != is_out
    }

    /// Calls under way are finished.
    pub fn close(&self) {
        self.pool.close();
    }

    pub fn failure(&self, error: &tokio_postgres::Error) -> Error {
        let cause = match (error.as_db_error(), error.source()) {
            (Some(refusal), _) => refusal.message().to_owned(),
            (None, Some(source)) => format!("{error}: {source}"),
            (None, None) => error.to_string(),
        };
        let is_full = error.code().is_some_and(|code| code.code() == "53100");
        let kind = if is_full { ErrorKind::StorageFull } else { ErrorKind::Unavailable };
        Error::new(kind, format!("PostgreSQL at {}: {cause}", self.settings.shown))
    }

    pub fn silence(&self, waited: Duration) -> Error {
        let (server, seconds) = (&self.settings.shown, waited.as_secs());
        Error::unavailable(format!("PostgreSQL at {server}: no answer in {seconds} s"))
    }

    async fn send(&self, about: About<'_>, sql: &str, rest: &[&dyn Argument]) -> Result<Vec<Row>> {
        let sql = self.sql(&sql.replace("$now", self.now_sql));
        let client = self.pool.get().await.map_err(|error| match error {
            PoolError::Backend(cause) => self.failure(&cause),
            _ => Error::unavailable("the store is closed"),
        })?;
        let now = self.clock.server_now().micros;
        let rest = rest.iter().map(|&it| (it as &(dyn ToSql + Sync), it.sql_type()));
        let arguments: Vec<_> = [(&now as _, Type::INT8)].into_iter().chain(rest).collect();
        let mut loan = Loan { client: Some(client), is_sound: false };
        let reply = loan.client().query_typed(&sql, &arguments).await;
        let reply = reply.map_err(|error| self.refusal(about, &error).ok_or(error));
        loan.is_sound = !matches!(reply, Err(Err(_)));
        reply.map_err(|error| error.unwrap_or_else(|cause| self.failure(&cause)))
    }

    /// The errors that the routines raise.
    fn refusal(&self, about: About<'_>, error: &tokio_postgres::Error) -> Option<Error> {
        match error.code()?.code() {
            "LQ001" => Some(Error::no_topic(about.topic)),
            "LQ002" => Some(Error::no_group(about.topic, about.group)),
            "LQ011" => self.quotas.admit_topic(usize::MAX).err(),
            "LQ012" => self.quotas.admit_group(usize::MAX).err(),
            "LQ013" => self.quotas.admit_schedule(usize::MAX).err(),
            _ => None,
        }
    }
}

/// Closes a connection when dropped, even one that waits for an answer.
pub(crate) struct Driver(tokio::task::JoinHandle<()>);

impl Drop for Driver {
    fn drop(&mut self) {
        self.0.abort();
    }
}

const LONGEST_CALL: Duration = Duration::from_secs(60);

/// Keeps a connection whose call failed or was dropped out of the pool: it may be dead, still busy,
/// or lead to a server that is no longer the primary.
struct Loan {
    client: Option<Object>,
    is_sound: bool,
}

impl Loan {
    fn client(&self) -> &Client {
        self.client.as_ref().expect("the client is held until the loan is dropped")
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if let Some(client) = self.client.take().filter(|_| !self.is_sound) {
            drop(Object::take(client));
        }
    }
}
