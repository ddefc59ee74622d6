//! The journal of a replicated set, on PostgreSQL.

mod append;
mod session;
mod survey;

use std::sync::Arc;
use std::time::Duration;

use laterq_core::journal::{ABSENCE_MS, Charter, Frame, Journal, Lead, NodeReport, Place, Survey};
use laterq_core::{Clock, Error, Now, Result};
use laterq_remote::{Constants, StoreClock};
use parking_lot::Mutex;
use tokio_postgres::Row;

use self::append::Appender;
use self::session::Session;
use self::survey::Known;
use crate::arguments::Argument;
use crate::connection::Failure;
use crate::rows::get;
use crate::settings::Settings;

const SEGMENTS: i64 = 8;
const PATIENCE: Duration = Duration::from_secs(4);
/// The most for a read, and for creating or dropping the tables.
const LONG_PATIENCE: Duration = Duration::from_secs(30);
/// The SQLSTATEs of a schema, table or function that does not exist.
const ABSENT: [&str; 3] = ["3F000", "42P01", "42883"];
const LOCK_NOT_AVAILABLE: &str = "55P03";

/// A leader that froze between a statement and its end holds the lead's row.
const END_FROZEN_SESSIONS: &str = "
    SELECT pg_terminate_backend(pid) FROM pg_locks l JOIN pg_stat_activity a USING (pid)
    WHERE l.relation = 'laterq.lead'::regclass AND l.mode IN ('RowShareLock', 'RowExclusiveLock')
        AND a.datname = current_database() AND a.wait_event = 'ClientRead'
        AND a.xact_start < now() - interval '1 s'";

/// It has two connections, so that no append delays a renewal.
pub struct PostgresJournal {
    name: String,
    settings: Arc<Settings>,
    clock: StoreClock,
    session: Mutex<Session>,
    appender: Mutex<Appender>,
    known: Mutex<Known>,
}

impl PostgresJournal {
    /// Connects only when it is first used, which must not be on a thread of an async runtime.
    pub fn new(url: &str) -> Result<Self> {
        if !["postgres://", "postgresql://"].iter().any(|it| url.to_lowercase().starts_with(it)) {
            return Err(Error::invalid("journal: not a PostgreSQL URL; start it with postgres://"));
        }
        let settings = Arc::new(Settings::parse_setting("journal", url, "laterq_journal")?);
        let session = || {
            Session::new(settings.clone())
                .map_err(|error| Error::unavailable(format!("journal: {error}")))
        };
        let (session, appender) = (session()?.into(), Appender::new(session()?).into());
        Ok(Self {
            name: format!("{} (schema {})", settings.shown, settings.schema),
            settings,
            clock: StoreClock::new(None),
            session,
            appender,
            known: Mutex::default(),
        })
    }

    fn try_query(&self, sql: &str, arguments: &[&dyn Argument]) -> Result<Vec<Row>, Failure> {
        let sql = sql.replace("$guard", &self.guard());
        self.session.lock().query(PATIENCE, &sql, arguments)
    }

    /// There are no rows where the journal's tables are missing.
    fn query(&self, sql: &str, arguments: &[&dyn Argument]) -> Result<Vec<Row>> {
        match self.try_query(sql, arguments) {
            Err(failure) if ABSENT.iter().any(|code| failure.code() == Some(code)) => {
                Ok(Vec::new())
            }
            reply => reply.map_err(|failure| self.failure(&failure)),
        }
    }

    fn failure(&self, failure: &Failure) -> Error {
        let mut error = self.settings.failure(failure);
        if failure.code() == Some(LOCK_NOT_AVAILABLE) {
            error.detail += "; an earlier write may be waiting for a synchronous standby";
        }
        error
    }

    /// A condition that holds, and sets up a write. Its commit is as durable as the last survey has
    /// said. And only one write of a node waits for a missing standby, while its repeats give up.
    fn guard(&self) -> String {
        let commit = self.known.lock().commit.literal();
        format!(
            "set_config('lock_timeout', '1s', true) || set_config('synchronous_commit', {commit}, true) <> ''"
        )
    }

    /// Runs `work` in a transaction, in which no other node creates or drops the tables.
    fn change_tables(
        &self,
        work: impl AsyncFnOnce(&tokio_postgres::Client) -> Result<bool, tokio_postgres::Error>,
    ) -> Result<bool> {
        let begin = self.settings.in_schema(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '20s';
            SET LOCAL idle_in_transaction_session_timeout = '20s';
            SELECT pg_advisory_xact_lock(hashtextextended('laterq' || ' journal', 0))",
        );
        let changed = self.session.lock().run(LONG_PATIENCE, async |connection| {
            connection.client.batch_execute(&begin).await?;
            let is_changed = work(&connection.client).await?;
            connection.query("COMMIT", &[]).await.map(|_| is_changed)
        });
        changed.map_err(|failure| self.failure(&failure))
    }
}

impl Clock for PostgresJournal {
    fn now(&self) -> Now {
        self.clock.now()
    }
}

impl Journal for PostgresJournal {
    fn name(&self) -> &str {
        &self.name
    }

    fn charter(&self) -> Result<Option<Charter>> {
        let rows = self.query("SELECT charter FROM laterq.lead", &[])?;
        let read = |row| {
            serde_json::from_str(get(row, "charter")?).map_err(|_| {
                Error::invalid("journal: its set is of a later release; upgrade laterq")
            })
        };
        rows.first().map(read).transpose()
    }

    fn found(&self, charter: &Charter) -> Result<Charter> {
        let sql = |text: &str| self.settings.in_schema(text);
        let constants =
            Constants::with_words().number("ABSENCE_MS", ABSENCE_MS).number("SEGMENTS", SEGMENTS);
        let tables = sql(&constants.fill(include_str!("../../sql/journal.sql")));
        let json = serde_json::to_string(charter).expect("a charter is plain data");
        let [id, frame, checksum] =
            [charter.id, charter.origin.frame, charter.origin.checksum].map(u64::cast_signed);
        self.change_tables(async |client| {
            let found = sql("SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'laterq'),
                EXISTS (SELECT FROM pg_tables WHERE schemaname = 'laterq' AND tablename = 'lead')");
            let found = client.query_one(&found, &[]).await?;
            if found.try_get(1)? {
                return Ok(false);
            }
            // CREATE SCHEMA IF NOT EXISTS would need the right to create one even if it exists.
            if !found.try_get::<_, bool>(0)? {
                client
                    .batch_execute(&format!("CREATE SCHEMA \"{}\"", self.settings.schema))
                    .await?;
            }
            client.batch_execute(&tables).await?;
            let lead = sql("INSERT INTO laterq.lead VALUES ($1, $2, $1)");
            client.execute(&lead, &[&id, &json]).await?;
            let origin = sql("INSERT INTO laterq.frames VALUES ($1, 0, $2, '')");
            client.execute(&origin, &[&frame, &checksum]).await.map(|_| true)
        })?;
        self.charter()?.ok_or_else(|| {
            Error::invalid("journal: its table `lead` is empty; drop the schema, or name another")
        })
    }

    fn survey(&self, set: u64, node: &NodeReport, frame: u64) -> Result<Option<Survey>> {
        self.take_survey(set, node, frame)
    }

    fn read(&self, after: u64, bytes: usize) -> Result<Vec<Frame>> {
        let (sql, arguments) = ("SELECT * FROM laterq.read($1, $2)", [after as i64, bytes as i64]);
        let patience = self.known.lock().read_patience;
        let rows = self.session.lock().query(patience, sql, &[&arguments[0], &arguments[1]]);
        self.known.lock().read_patience = match rows {
            Err(Failure::Silence(_)) => LONG_PATIENCE.min(2 * patience),
            _ => PATIENCE,
        };
        let read = |row: Row| {
            let place =
                Place { frame: unsigned(&row, "number")?, checksum: unsigned(&row, "checksum")? };
            Ok(Frame { place, payload: get(&row, "payload")? })
        };
        rows.map_err(|failure| self.failure(&failure))?.into_iter().map(read).collect()
    }

    fn append(&self, epoch: u64, previous: Place, frame: &Frame) -> Result<bool> {
        let (guard, mut appender) = (self.guard(), self.appender.lock());
        let was_connected = appender.session.is_connected();
        let mut append = || appender.append(&guard, epoch, previous, frame);
        let appended = match append() {
            // The connection may have been closed while it was idle.
            Err(Failure::Client(_)) if was_connected => append(),
            appended => appended,
        };
        appended.map_err(|failure| self.failure(&failure))
    }

    fn take_lead(&self, seen: &Lead, epoch: u64, url: &str) -> Result<bool> {
        let sql = "UPDATE laterq.lead SET epoch = $3, url = $4
            WHERE epoch = $1 AND beat = $2 AND $guard RETURNING true";
        let [old, beat, new] = [seen.epoch, seen.beat, epoch].map(u64::cast_signed);
        let take = || self.try_query(sql, &[&old, &beat, &new, &url]);
        let taken = match take() {
            Err(failure) if failure.code() == Some(LOCK_NOT_AVAILABLE) => {
                self.try_query(END_FROZEN_SESSIONS, &[]).and_then(|_| take())
            }
            taken => taken,
        };
        Ok(!taken.map_err(|failure| self.failure(&failure))?.is_empty())
    }

    fn renew_lead(&self, epoch: u64) -> Result<bool> {
        let sql =
            "UPDATE laterq.lead SET beat = beat + 1 WHERE epoch = $1 AND $guard RETURNING true";
        Ok(!self.query(sql, &[&epoch.cast_signed()])?.is_empty())
    }

    fn resign(&self, epoch: u64) -> Result<()> {
        let sql = "UPDATE laterq.lead SET epoch = ~epoch, url = NULL WHERE epoch = $1 AND $guard";
        self.query(sql, &[&epoch.cast_signed()]).map(drop)
    }

    fn trim(&self, until: u64) -> Result<()> {
        self.query("SELECT FROM laterq.trim($1)", &[&until.cast_signed()]).map(drop)
    }

    fn note_loss(&self, set: u64, detail: &str) -> Result<()> {
        let sql = "UPDATE laterq.lead SET loss = $2, loss_us = laterq.now_us()
            WHERE set_id = $1 AND $guard";
        self.query(sql, &[&set.cast_signed(), &detail]).map(drop)
    }

    fn dissolve(&self, epoch: u64) -> Result<bool> {
        let sql = |text: &str| self.settings.in_schema(text);
        self.change_tables(async |client| {
            let leave = sql("DELETE FROM laterq.lead WHERE epoch = $1");
            if client.execute(&leave, &[&epoch.cast_signed()]).await? == 0 {
                return Ok(false);
            }
            let drop = sql("DROP TABLE laterq.lead, laterq.nodes, laterq.frames;
                DROP FUNCTION laterq.survey, laterq.read, laterq.trim, laterq.now_us");
            client.batch_execute(&drop).await.map(|()| true)
        })
    }
}

/// PostgreSQL has only signed numbers.
fn unsigned(row: &Row, column: &str) -> Result<u64> {
    get(row, column).map(i64::cast_unsigned)
}
