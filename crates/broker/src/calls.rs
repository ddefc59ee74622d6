//! The client's calls, answered by the engine. The client has checked the names in their paths.

use std::fmt;

use laterq_api::{self as api, Problem, Time, encode_body};
use laterq_client::{Answer, InProcess};
use laterq_core::{Body, Error, ErrorKind, MessageState, Page, Result, Settlement, Steer};
use laterq_engine::{Caller, Engine, validate};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) struct Door(pub Engine);

impl InProcess for Door {
    fn call<'a>(
        &'a self,
        method: &'a str,
        path: &'a str,
        query: &'a str,
        body: &'a [u8],
    ) -> Answer<'a> {
        Box::pin(async move {
            // Not `unavailable`, which a worker would wait out for ever.
            if self.0.is_stopping() {
                return Err(laterq_client::Error::Invalid("the broker is closed".to_owned()));
            }
            let path: Vec<_> = path.split('/').skip(1).collect();
            Call { engine: &self.0, method, query, body }.answer(&path).await.map_err(refusal)
        })
    }
}

impl fmt::Debug for Door {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Broker")
    }
}

struct Call<'a> {
    engine: &'a Engine,
    method: &'a str,
    query: &'a str,
    body: &'a [u8],
}

/// Completes a reply's `beside_body`.
macro_rules! with_body {
    ($parts:expr) => {{
        let (mut reply, body): (_, Body) = $parts;
        (reply.body, reply.body_base64) = encode_body(&body);
        reply
    }};
}

impl Call<'_> {
    async fn answer(&self, path: &[&str]) -> Result<Vec<u8>> {
        let engine = self.engine;
        match (self.method, path) {
            (_, ["v1", "topics", topic, "groups", group, rest @ ..]) => {
                self.on_group(topic, group, rest).await
            }
            (_, ["v1", "topics", topic, rest @ ..]) => self.on_topic(topic, rest).await,
            ("GET", ["v1", "topics"]) => {
                reply(api::TopicList::from(engine.topics(Caller::UNLIMITED, self.query()?).await?))
            }
            ("GET", ["v1", "clock"]) => reply(api::Clock::from(engine.now())),
            ("POST", ["v1", "clock"]) => {
                reply(api::Clock::from(engine.move_clock(self.json()?).await?))
            }
            ("GET", ["healthz"]) => reply(api::Liveness::default()),
            ("GET", ["readyz"]) => reply(api::Readiness::from(engine.readiness().await?)),
            _ => Err(needs_a_server()),
        }
    }

    async fn on_topic(&self, topic: &str, path: &[&str]) -> Result<Vec<u8>> {
        let engine = self.engine;
        match (self.method, path) {
            ("POST", ["messages"]) if self.body.starts_with(b"[") => {
                let published = engine.publish(topic, self.json()?).await?;
                reply(published.into_iter().map(api::Published::from).collect::<Vec<_>>())
            }
            ("POST", ["messages"]) => {
                reply(api::Published::from(engine.publish_one(topic, self.json()?).await?))
            }
            ("GET", ["messages"]) => {
                let page = engine.messages(topic, self.query()?).await?;
                list(page, |listed| stored(topic, listed.message, listed.state, None))
            }
            ("GET", ["messages", id]) => {
                let traced = engine.message(topic, id).await?;
                let groups = traced.groups.into_iter().map(api::GroupTrace::from).collect();
                reply(stored(topic, traced.message, traced.state, Some(groups)))
            }
            ("POST", ["cancel"]) => reply(api::CancelReport::from(
                engine.cancel(Caller::UNLIMITED, topic, self.json()?).await?,
            )),
            ("POST", ["reschedule"]) => {
                reply(api::RescheduleReport::from(engine.reschedule(topic, self.json()?).await?))
            }
            ("GET", []) => reply(api::Topic::from(engine.topic(topic).await?)),
            ("PUT", []) => reply(api::Topic::from(engine.put_topic(topic, self.json()?).await?)),
            ("DELETE", []) => engine.delete_topic(topic).await.and_then(reply),
            ("GET", ["forecast"]) => reply(engine.forecast(topic, self.query()?).await?),
            ("GET", ["schedules"]) => reply(engine.schedules(topic, self.query()?).await?),
            ("GET", ["schedules", name]) => reply(engine.schedule(topic, name).await?),
            ("PUT", ["schedules", name]) => {
                reply(engine.put_schedule(topic, name, self.json()?).await?)
            }
            ("DELETE", ["schedules", name]) => {
                engine.delete_schedule(topic, name).await.and_then(reply)
            }
            _ => Err(needs_a_server()),
        }
    }

    async fn on_group(&self, topic: &str, group: &str, path: &[&str]) -> Result<Vec<u8>> {
        let (engine, limits) = (self.engine, self.engine.limits());
        let describe = |info| reply(api::Group::new(topic, info));
        let steer = |steer| engine.steer_group(topic, group, steer);
        let settle = |(receipts, settlement): (Vec<String>, Settlement)| async move {
            reply(api::Settled::from(engine.settle(topic, group, receipts, &settlement).await?))
        };
        match (self.method, path) {
            ("POST", ["receive"]) => {
                let (request, wait) = validate::receive(self.json()?, limits)?;
                let items = engine.receive(topic, group, request, wait).await?;
                list(Page { items, next: None }, |it| {
                    let until = Time::from_millis(it.lease_until);
                    with_body!(api::Delivery::beside_body(
                        topic, it.message, it.attempt, it.receipt, until
                    ))
                })
            }
            ("POST", ["ack"]) => settle((self.json::<api::Ack>()?.receipts, Settlement::Ack)).await,
            ("POST", ["nack"]) => settle(validate::nack(self.json()?, limits)?).await,
            ("POST", ["snooze"]) => settle(validate::snooze(self.json()?, limits)?).await,
            ("POST", ["extend"]) => settle(validate::extend(self.json()?)?).await,
            ("GET", ["dead"]) => {
                list(engine.dead_letters(topic, group, self.query()?).await?, |it| {
                    let (reason, died_at) = (it.reason.into(), Time::from_millis(it.died_at));
                    with_body!(api::DeadLetter::beside_body(
                        topic, it.message, reason, it.attempt, it.error, died_at
                    ))
                })
            }
            ("POST", ["redrive"]) => {
                reply(api::Resolved::new(engine.redrive(topic, group, self.json()?).await?))
            }
            ("POST", ["discard"]) => {
                reply(api::Resolved::new(engine.discard(topic, group, self.json()?).await?))
            }
            ("POST", ["seek"]) => {
                let to = validate::start("to", &self.json::<api::Seek>()?.to)?;
                describe(steer(Steer::Seek(to)).await?)
            }
            ("POST", ["pause"]) => describe(steer(Steer::Pause).await?),
            ("POST", ["resume"]) => describe(steer(Steer::Resume).await?),
            ("GET", []) => describe(engine.group(topic, group).await?),
            ("PUT", []) => match self.json::<api::GroupSettings>()? {
                settings if settings.webhook.is_some() => {
                    Err(Error::invalid("webhook: needs a server; run a worker instead"))
                }
                settings => describe(engine.put_group(topic, group, settings).await?.0),
            },
            ("DELETE", []) => engine.delete_group(topic, group).await.and_then(reply),
            _ => Err(needs_a_server()),
        }
    }

    fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(self.body).map_err(|error| Error::invalid(error.to_string()))
    }

    fn query<T: DeserializeOwned>(&self) -> Result<T> {
        serde_urlencoded::from_str(self.query).map_err(|error| Error::invalid(error.to_string()))
    }
}

fn stored(
    topic: &str,
    message: laterq_core::Message,
    state: MessageState,
    groups: Option<Vec<api::GroupTrace>>,
) -> api::Message {
    let parts = api::Message::beside_body(topic, message, state.into(), groups);
    if state == MessageState::Cancelled { parts.0 } else { with_body!(parts) }
}

fn list<T, R: Serialize>(page: Page<T>, convert: impl FnMut(T) -> R) -> Result<Vec<u8>> {
    #[derive(Serialize)]
    struct List<R> {
        messages: Vec<R>,
        next: Option<String>,
    }
    reply(List { messages: page.items.into_iter().map(convert).collect(), next: page.next })
}

fn reply(value: impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(&value).map_err(|error| Error::unavailable(error.to_string()))
}

fn needs_a_server() -> Error {
    Error::not_found("this call needs a server")
}

/// With the status that a server gives, on which callers and the client's batching branch.
fn refusal(error: Error) -> laterq_client::Error {
    let status = match error.kind {
        ErrorKind::InvalidRequest => 400,
        ErrorKind::Unauthorized => 401,
        ErrorKind::Forbidden => 403,
        ErrorKind::NotFound => 404,
        ErrorKind::Conflict => 409,
        ErrorKind::TooLarge => 413,
        ErrorKind::Overloaded => 429,
        ErrorKind::Unavailable => 503,
        ErrorKind::StorageFull => 507,
    };
    laterq_client::Error::Server(Problem::new(status, "", error))
}
