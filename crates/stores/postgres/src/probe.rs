//! The heartbeat's own connection, so that a busy node is not taken for one that is cut off.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::{AbortHandle, JoinSet};
use tokio::time::timeout;
use tokio_postgres::Row;

use crate::arguments::Argument;
use crate::connection::{Connection, Failure, Route};
use crate::link::{LONGEST_CALL, Link};

#[derive(Default)]
pub(crate) struct Probe {
    connection: Option<Connection>,
    /// Earlier connections that gave no answer, and that their server has not let go of.
    stuck: Vec<(Arc<Route>, AbortHandle)>,
    endings: JoinSet<()>,
}

impl Probe {
    /// `None` without a connection.
    pub fn route(&self) -> Option<Arc<Route>> {
        Some(self.connection.as_ref()?.route.clone())
    }

    /// Unless it is connected.
    pub async fn connect(&mut self, link: &Link) -> Result<(), Failure> {
        if self.connection.is_some() {
            return Ok(());
        }
        let connection = link.settings.server.connect().await?;
        while self.endings.try_join_next().is_some() {}
        self.stuck.retain(|(_, ending)| !ending.is_finished());
        let here = self.stuck.iter().filter(|(route, _)| Arc::ptr_eq(route, &connection.route));
        if here.count() >= MOST_STUCK {
            link.settings.server.try_others_first();
            return Err(Failure::Unreachable(
                "its statements neither end nor can be cancelled".into(),
            ));
        }
        self.connection = Some(connection);
        Ok(())
    }

    pub fn disconnect(&mut self) {
        self.connection = None;
    }

    /// Keeps the connection only if this succeeds.
    pub async fn ask(
        &mut self,
        link: &Link,
        sql: &str,
        arguments: &[&dyn Argument],
        patience: Duration,
    ) -> Result<Vec<Row>, Failure> {
        let connection = self.connection.take().ok_or(Failure::Closed)?;
        let Ok(reply) = timeout(patience, connection.query(&link.sql(sql), arguments)).await else {
            let route = connection.route.clone();
            let ending = async { _ = timeout(LONGEST_CALL, connection.abandon()).await };
            self.stuck.push((route, self.endings.spawn(ending)));
            link.settings.server.try_others_first();
            return Err(Failure::Silence(patience));
        };
        self.connection = reply.is_ok().then_some(connection);
        reply
    }
}

const MOST_STUCK: usize = 2;
