//! Pushing due messages to lists, streams and channels.

use std::sync::LazyLock;
use std::time::Duration;

use async_trait::async_trait;
use laterq_redis_conn::{Link, Result, Script};
use laterq_relay::{Outage, Outcome, Outgoing, Target, by_target};
use redis::cmd;

use crate::envelope::{BODY, Envelope, MARK};
use crate::options::Destination;

const PING_EVERY: Duration = Duration::from_secs(5);
/// So that no command keeps Redis from its other clients for long.
const MOST_PER_CALL: usize = 500;

static APPEND: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("scripts/append.lua")));
static PUBLISH: LazyLock<Script> =
    LazyLock::new(|| Script::new(include_str!("scripts/publish.lua")));

pub(crate) struct KeyTarget {
    link: Link,
}

impl KeyTarget {
    pub async fn open(link: Link) -> Result<Self, Outage> {
        let target = Self { link };
        target.ping().await?;
        Ok(target)
    }

    async fn ping(&self) -> Result<()> {
        self.link.query("", &cmd("PING")).await
    }

    async fn send_to(
        &self,
        destination: Destination<'_>,
        batch: &[&mut Outgoing],
    ) -> Result<Outcome> {
        let bodies: Vec<&[u8]> = batch.iter().map(|it| &*it.message.content.body.bytes).collect();
        match destination {
            Destination::List(key) => {
                self.link.query::<()>(key, cmd("RPUSH").arg(key).arg(bodies)).await?
            }
            Destination::Stream(key) => {
                let mut call = APPEND.call(&[key]);
                for outgoing in batch {
                    let fields = fields(outgoing);
                    call.arg(fields.len()).arg(fields);
                }
                self.link.run::<()>(&call).await?;
            }
            Destination::Channel(channel) => {
                let mut call = PUBLISH.call(&[] as &[&str]);
                let listeners: u64 = self.link.run(call.arg(channel).arg(bodies)).await?;
                // A node of a cluster counts only its own subscribers.
                if listeners == 0 && !self.link.address().is_cluster() {
                    return Ok(Outcome::retry("the channel has no subscriber"));
                }
            }
        }
        Ok(Outcome::Delivered)
    }
}

#[async_trait]
impl Target for KeyTarget {
    async fn send(&mut self, batch: &mut [Outgoing]) -> Result<(), Outage> {
        for (target, mut outgoings) in by_target(batch) {
            let destination = Destination::parse(&target).map_err(Outage)?;
            for chunk in outgoings.chunks_mut(MOST_PER_CALL) {
                let outcome = match self.send_to(destination, chunk).await {
                    // These concern one key. Others, such as OOM and LOADING, concern the server.
                    Err(error) if matches!(error.code(), Some("WRONGTYPE" | "NOPERM" | "ERR")) => {
                        Outcome::retry(error.to_string())
                    }
                    sent => sent?,
                };
                chunk.iter_mut().for_each(|outgoing| outgoing.outcome = Some(outcome.clone()));
            }
        }
        Ok(())
    }

    async fn lost(&mut self) -> Outage {
        loop {
            tokio::time::sleep(PING_EVERY).await;
            if let Err(error) = self.ping().await {
                return error.into();
            }
        }
    }
}

/// Names and values in turn. The body follows the headers, so that it wins over one of its name.
fn fields(outgoing: &Outgoing) -> Vec<&[u8]> {
    fn pair<'a>((name, value): (&'a str, &'a str)) -> [&'a [u8]; 2] {
        [name.as_bytes(), value.as_bytes()]
    }
    let plain =
        || Envelope { has_body: true, fields: outgoing.text_headers().flat_map(pair).collect() };
    let Envelope { has_body, mut fields } =
        outgoing.envelope(MARK).and_then(Envelope::decode).unwrap_or_else(plain);
    if has_body {
        fields.extend([BODY.as_bytes(), &outgoing.message.content.body.bytes]);
    }
    outgoing.own_headers().for_each(|header| fields.extend(pair(header)));
    fields
}
