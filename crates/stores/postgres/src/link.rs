//! Sending statements to the server, and turning its failures into the store's errors.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::time::Duration;

use laterq_core::{Code, Error, ErrorKind, Quotas, Result, code};
use laterq_remote::StoreClock;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_postgres::Row;

use crate::arguments::Argument;
use crate::connection::Failure;
use crate::durability::Commit;
use crate::pool::Pool;
use crate::rows::only;
use crate::settings::Settings;

pub(crate) struct Link {
    pub settings: Settings,
    pub clock: StoreClock,
    pub quotas: Quotas,
    pub pool: Pool,
    /// What changes commit with, whatever their session started with.
    pub commit: Mutex<Commit>,
    /// The transaction of the last change that was confirmed, or 0.
    pub last_xid: AtomicI64,
    /// Whether there has been a change since `laterq.writes` last grew.
    pub has_written: AtomicBool,
    /// What `$now` stands for in a statement.
    now_sql: &'static str,
    /// Why no call can be served, if none can.
    outage: watch::Sender<Option<Error>>,
}

/// What a statement is about: for whose turn it waits, and for the wording of its errors.
#[derive(Clone, Copy, Default)]
pub(crate) struct Subject<'a> {
    pub topic: &'a str,
    pub group: &'a str,
}

impl<'a> Subject<'a> {
    /// These jobs can wait for a blocked topic, so each takes its own turns. No topic has such a name.
    pub const INBOX: Self = Self::topic("the inbox");
    pub const UPKEEP: Self = Self::topic("the upkeep");

    pub const fn topic(topic: &'a str) -> Self {
        Self { topic, group: "" }
    }
}

code! {
    /// The SQLSTATEs that the routines raise.
    pub enum Refusal {
        NoTopic = "LQ001",
        NoGroup = "LQ002",
        Stale = "LQ003",
        Moving = "LQ004",
        NotLeaving = "LQ005",
        NotArriving = "LQ006",
        HashedAnswers = "LQ007",
        OpenTransaction = "LQ008",
        UnknownProgress = "LQ009",
        MisplacedProgress = "LQ010",
        TooManyTopics = "LQ011",
        TooManyGroups = "LQ012",
        TooManySchedules = "LQ013",
    }
}

pub(crate) const LONGEST_CALL: Duration = Duration::from_secs(60);
/// For a call whose work grows with a backlog.
pub(crate) const LONGEST_BULK_CALL: Duration = Duration::from_secs(3600);

impl Link {
    /// With `has_stand_in`, the server takes the clock's word for the time.
    pub fn new(settings: Settings, clock: StoreClock, has_stand_in: bool, quotas: Quotas) -> Self {
        let now_sql = match has_stand_in {
            true => "set_config('stand_in.now_us', $1::bigint::text, false)::bigint",
            false => "laterq.call_us($1)",
        };
        let (pool, (commit, last_xid, has_written, outage)) =
            (Pool::new(settings.pool_size), Default::default());
        Self { settings, clock, quotas, pool, commit, last_xid, has_written, now_sql, outage }
    }

    /// Runs one statement. `$now` is the time in microseconds, `$commit` the setting that a change
    /// commits with, and `arguments` are `$2` onwards.
    pub async fn query(
        &self,
        subject: Subject<'_>,
        sql: &str,
        arguments: &[&dyn Argument],
    ) -> Result<Vec<Row>> {
        self.within(LONGEST_CALL, self.send(subject, sql, arguments)).await
    }

    pub async fn row(
        &self,
        subject: Subject<'_>,
        sql: &str,
        arguments: &[&dyn Argument],
    ) -> Result<Row> {
        self.row_within(LONGEST_CALL, subject, sql, arguments).await
    }

    pub async fn row_within(
        &self,
        limit: Duration,
        subject: Subject<'_>,
        sql: &str,
        arguments: &[&dyn Argument],
    ) -> Result<Row> {
        only(self.within(limit, self.send(subject, sql, arguments)).await?)
    }

    /// Gives `call` up at the `limit`, or as soon as there is an outage.
    pub async fn within<T>(
        &self,
        limit: Duration,
        call: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let mut outage = self.outage.subscribe();
        let outage = async { outage.wait_for(Option::is_some).await.ok()?.clone() };
        tokio::select! {
            biased;
            Some(error) = outage => Err(error),
            reply = timeout(limit, call) => {
                reply.unwrap_or_else(|_| Err(self.failure(&Failure::Silence(limit))))
            }
        }
    }

    pub fn sql(&self, text: &str) -> String {
        let text = text.replace("$now", self.now_sql);
        self.settings.in_schema(&text.replace("$commit", self.commit.lock().literal()))
    }

    /// Why no call can be served, if none can.
    pub fn outage(&self) -> Option<Error> {
        let closed = self.pool.is_closed().then(|| self.failure(&Failure::Closed));
        closed.or_else(|| self.outage.borrow().clone())
    }

    /// Fails all calls, those under way too, or with `None` serves them again.
    /// Returns whether that is a change.
    pub fn set_outage(&self, error: Option<Error>) -> bool {
        let (is_out, was_out) = (error.is_some(), self.outage.borrow().is_some());
        if is_out || was_out {
            self.outage.send_replace(error);
        }
        is_out != was_out
    }

    pub fn failure(&self, cause: &Failure) -> Error {
        self.settings.failure(cause)
    }

    async fn send(
        &self,
        subject: Subject<'_>,
        sql: &str,
        rest: &[&dyn Argument],
    ) -> Result<Vec<Row>> {
        let loan = self.pool.lend(subject.topic).await.map_err(|cause| self.failure(&cause))?;
        let now = self.clock.server_now().micros;
        let arguments = [&[&now as &dyn Argument], rest].concat();
        let reply = loan.query(&self.sql(sql), &arguments).await;
        let rows =
            reply.map_err(|it| self.refusal(subject, &it).unwrap_or_else(|| self.failure(&it)))?;
        // The routines that confirm a change give its transaction last.
        let confirmed =
            rows.first().filter(|row| row.columns().last().is_some_and(|it| it.name() == "xid"));
        if let Some(Ok(xid)) = confirmed.map(|row| row.try_get("xid")) {
            self.last_xid.store(xid, Ordering::SeqCst);
            self.has_written.store(true, Ordering::SeqCst);
        }
        Ok(rows)
    }

    fn refusal(&self, subject: Subject<'_>, failure: &Failure) -> Option<Error> {
        let topic = subject.topic;
        let refuse = |kind, cause| Some(Error::new(kind, format!("topic `{topic}` {cause}")));
        match Refusal::from_word(failure.code()?)? {
            Refusal::NoTopic => Some(Error::no_topic(topic)),
            Refusal::NoGroup => Some(Error::no_group(topic, subject.group)),
            Refusal::Stale => Some(Error::stale()),
            Refusal::Moving => Some(Error::moving(topic)),
            Refusal::NotLeaving => refuse(ErrorKind::Conflict, "is not leaving in a move"),
            Refusal::NotArriving => refuse(ErrorKind::Conflict, "is not arriving in a move"),
            Refusal::HashedAnswers => refuse(
                ErrorKind::Conflict,
                "remembers dedup ids that an earlier release stored only as hashes; \
                 move it once its dedup_window has passed since the upgrade",
            ),
            Refusal::OpenTransaction => refuse(
                ErrorKind::Unavailable,
                "cannot move while a transaction that has called the SQL function publish or \
                 cancel is open; try again",
            ),
            Refusal::UnknownProgress => {
                refuse(ErrorKind::InvalidRequest, "lacks a group that a message has a progress of")
            }
            Refusal::MisplacedProgress => refuse(
                ErrorKind::InvalidRequest,
                "cannot take a message with a group's progress after one that has none",
            ),
            Refusal::TooManyTopics => self.quotas.admit_topic(usize::MAX).err(),
            Refusal::TooManyGroups => self.quotas.admit_group(usize::MAX).err(),
            Refusal::TooManySchedules => self.quotas.admit_schedule(usize::MAX).err(),
        }
    }
}
