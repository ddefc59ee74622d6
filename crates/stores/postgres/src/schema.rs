//! Creating and upgrading the store's schema: its tables by format version, its routines by release.

use std::hash::{DefaultHasher, Hash, Hasher};

use laterq_core::*;
use laterq_remote::{Constants, check_test_clock};
use tokio::time::timeout;
use tokio_postgres::{Client, SimpleQueryMessage};

use crate::connection::Failure;
use crate::gather::SHARED_KEYS;
use crate::link::{LONGEST_CALL, Link, Refusal};
use crate::node::{POLL_MS, WAKE_WITHIN_MS};

/// Brings the schema to this release's format, and says whether it had to be created. Nodes that
/// start together take turns.
pub(crate) async fn prepare(link: &Link, test_clock: bool) -> Result<bool> {
    let connection = link.settings.server.connect().await.map_err(|cause| link.failure(&cause))?;
    let session = Session { link, client: &connection.client };
    let outcome = timeout(LONGEST_CALL, migrate(session, test_clock)).await;
    outcome.unwrap_or_else(|_| Err(link.failure(&Failure::Silence(LONGEST_CALL))))
}

async fn migrate(session: Session<'_>, test_clock: bool) -> Result<bool> {
    let link = session.link;
    session.check_server().await?;
    // An error drops the connection, which rolls back.
    session.ask(BEGIN).await?;
    let has_format = session.ask(HAS_FORMAT).await?.is_some();
    let stored =
        if has_format { session.ask("SELECT version FROM laterq.format").await? } else { None };
    let stored = stored.and_then(|version| version.parse().ok()).unwrap_or(0);
    let Some(missing) = MIGRATIONS.get(stored..) else {
        return Err(Error::invalid(format!(
            "store: the schema {} has format version {stored}, and this laterq reads version {}; \
             upgrade laterq",
            link.settings.schema,
            MIGRATIONS.len()
        )));
    };
    if stored == 0 && session.ask(IS_RESTORING).await?.is_some() {
        let server = &link.settings.shown;
        return Err(Error::unavailable(format!("store: pg_restore is at work on {server}")));
    }
    // CREATE SCHEMA IF NOT EXISTS would need the right to create one even if it exists.
    if session.ask("SELECT 1 FROM pg_namespace WHERE nspname = 'laterq'").await?.is_none() {
        session.ask(&format!("CREATE SCHEMA \"{}\"", link.settings.schema)).await?;
    }
    if !missing.is_empty() {
        let version = MIGRATIONS.len();
        let note =
            format!("DELETE FROM laterq.format; INSERT INTO laterq.format VALUES ({version})");
        session.ask(&(missing.concat() + &note)).await?;
    }
    session.install_routines().await?;
    let first_clock = format!("INSERT INTO laterq.clock (is_test) SELECT {test_clock}");
    session.ask(&(first_clock + " WHERE NOT EXISTS (SELECT FROM laterq.clock)")).await?;
    let is_test = session.ask("SELECT 1 FROM laterq.clock WHERE is_test").await?.is_some();
    check_test_clock(is_test, test_clock)?;
    session.ask("COMMIT").await.map(|_| stored == 0)
}

/// What leads from each format version to the next. What a released version creates never changes.
const MIGRATIONS: &[&str] =
    &[include_str!("../sql/formats/1.sql"), "", include_str!("../sql/formats/3.sql")];

/// Nodes of an earlier release go on calling these. A change that they cannot work with needs a new
/// format version; any other needs nothing.
const ROUTINES: &[&str] = &[
    include_str!("../sql/routines/basics.sql"),
    include_str!("../sql/routines/timeline.sql"),
    include_str!("../sql/routines/publish.sql"),
    include_str!("../sql/routines/deliveries.sql"),
    include_str!("../sql/routines/history.sql"),
    include_str!("../sql/routines/tenants.sql"),
    include_str!("../sql/routines/lanes.sql"),
    include_str!("../sql/routines/catch_up.sql"),
    include_str!("../sql/routines/take.sql"),
    include_str!("../sql/routines/receive.sql"),
    include_str!("../sql/routines/settle.sql"),
    include_str!("../sql/routines/catalog.sql"),
    include_str!("../sql/routines/schedules.sql"),
    include_str!("../sql/routines/counts.sql"),
    include_str!("../sql/routines/upkeep.sql"),
    include_str!("../sql/routines/inbox.sql"),
    include_str!("../sql/routines/validation.sql"),
    include_str!("../sql/routines/applications.sql"),
    include_str!("../sql/routines/find.sql"),
    include_str!("../sql/routines/change.sql"),
    include_str!("../sql/routines/checkpoints.sql"),
    include_str!("../sql/routines/heartbeat.sql"),
    include_str!("../sql/routines/moving.sql"),
    include_str!("../sql/routines/dump.sql"),
    include_str!("../sql/routines/restore.sql"),
];

const RELEASE: [&str; 3] = [
    env!("CARGO_PKG_VERSION_MAJOR"),
    env!("CARGO_PKG_VERSION_MINOR"),
    env!("CARGO_PKG_VERSION_PATCH"),
];

/// The timeouts free the others if this node is cut off or gives up midway. The first heartbeat waits
/// for the commit to be safe.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL synchronous_commit = off;
    SET LOCAL idle_in_transaction_session_timeout = '30s'; SET LOCAL statement_timeout = '55s';
    SELECT pg_advisory_xact_lock(hashtextextended('laterq' || ' format', 0))";

const IS_RESTORING: &str = "SELECT 1 FROM pg_stat_activity
    WHERE datname = current_database() AND application_name = 'pg_restore'";

const HAS_FORMAT: &str =
    "SELECT 1 FROM pg_tables WHERE schemaname = 'laterq' AND tablename = 'format'";

/// Each condition that a server must meet, and what to say if it does not.
const NEEDS: [(&str, &str); 2] = [
    ("current_setting('server_version_num')::integer >= 140000", "it is older than version 14"),
    ("current_setting('server_encoding') = 'UTF8'", "the database's encoding is not UTF8"),
];

struct Session<'a> {
    link: &'a Link,
    client: &'a Client,
}

impl Session<'_> {
    async fn check_server(&self) -> Result<()> {
        for (condition, cause) in NEEDS {
            if self.ask(&format!("SELECT 1 WHERE {condition}")).await?.is_none() {
                let server = &self.link.settings.shown;
                return Err(Error::invalid(format!("store: cannot use {server}: {cause}")));
            }
        }
        Ok(())
    }

    /// Replaces the stored routines, unless they are the same or come from a later release.
    async fn install_routines(&self) -> Result<()> {
        let constants = Constants::with_words()
            .code::<Refusal>("Refusal", true)
            .code::<EventKind>("EventKind", true)
            .code::<Outcome>("Outcome", true)
            .text("EXTRAS_ORDER_KEY", char::from(EXTRAS_ORDER_KEY))
            .text("EXTRAS_PRIORITY", char::from(EXTRAS_PRIORITY))
            .text("EXTRAS_TENANT", char::from(EXTRAS_TENANT))
            .number("HISTORY_EVENTS", HISTORY_EVENTS)
            .number("MAX_PRIORITY", MAX_PRIORITY)
            .text("MOVING", Error::moving("%s"))
            .number("POLL_MS", POLL_MS)
            .number("REPORTED_MESSAGES", REPORTED_MESSAGES)
            .number("SHARED_KEYS", SHARED_KEYS)
            .number("SORTED_AT_ONCE", SORTED_AT_ONCE)
            .number("WAKE_WITHIN_MS", WAKE_WITHIN_MS);
        let (routines, mut hasher) = (constants.fill(&ROUTINES.concat()), DefaultHasher::new());
        routines.hash(&mut hasher);
        let (release, hash) = (RELEASE.join(", "), hasher.finish());
        let is_current = format!(
            "SELECT 1 FROM laterq.routines WHERE hash = '{hash:x}' OR release > ARRAY[{release}]"
        );
        if self.ask(&is_current).await?.is_none() {
            let note = format!(
                "DELETE FROM laterq.routines;
                INSERT INTO laterq.routines VALUES (ARRAY[{release}], '{hash:x}')"
            );
            self.ask(&(routines + &note)).await?;
        }
        Ok(())
    }

    /// Runs statements, and gives the first value that they return.
    async fn ask(&self, sql: &str) -> Result<Option<String>> {
        let replies = self.client.simple_query(&self.link.sql(sql)).await;
        Ok(replies.map_err(|cause| self.link.failure(&cause.into()))?.iter().find_map(|reply| {
            match reply {
                SimpleQueryMessage::Row(row) => row.try_get(0).ok()?.map(str::to_owned),
                _ => None,
            }
        }))
    }
}
