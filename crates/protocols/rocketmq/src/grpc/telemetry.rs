//! The stream that every client keeps open: its settings, and the checks of its transactions.

use std::collections::HashMap;
use std::sync::Arc;

use laterq_core::Limits;
use laterq_engine::{Charge, Priority, Role, Scope, no_room_for_reply};
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::call::{Frames, Nesting, Reader, Writer};
use super::failure::{Result, no_lite_topics};
use super::message::{self, TRANSACTIONAL};
use super::proto::{self, Command, Name, Settings, Status, Time};
use super::receive;
use super::send::producer_group;
use super::service::Call;
use crate::consume::DEFAULT_ATTEMPTS;
use crate::delivery::to_record;
use crate::names;
use crate::transactions::{Check, Half, MEMBER_BYTES, Member};

/// The settings, and their topics or subscriptions.
pub(super) const COMMAND_NESTING: Nesting = &[&[2], &[3, 5, 6], &[3]];
const PUSH_CONSUMER: i32 = 2;
const LITE_CONSUMERS: [i32; 2] = [5, 6];
const MAX_UNWRITTEN: usize = 1024;
/// A push consumer that stops waits for its last receive.
const PUSH_WAIT_MS: i64 = 5_000;
/// These are RocketMQ's.
const PUSH_BATCH: i32 = 32;
const SEND_ATTEMPTS: i32 = 3;
const SEND_BACKOFF_MS: [i64; 2] = [10, 1_000];

/// The open streams of one connection, by client id.
#[derive(Default)]
pub(super) struct Producers(Mutex<HashMap<String, Arc<Stream>>>);

struct Stream {
    commands: mpsc::Sender<Frames>,
    /// By the topics, as the client spells them, whose checks it gets.
    members: Mutex<HashMap<String, (Member, Charge)>>,
}

impl Producers {
    /// A client may name a topic in its settings only minutes after its first send there.
    pub fn note_half(&self, call: &Call<'_>, topic: &str) -> Result<()> {
        let stream = self.0.lock().get(&call.client_id).cloned();
        stream.map_or(Ok(()), |stream| stream.join(call, topic))
    }

    pub fn note_stop(&self, client_id: &str) {
        self.0.lock().remove(client_id).inspect(|stream| stream.members.lock().clear());
    }
}

impl Stream {
    fn join(&self, call: &Call<'_>, topic: &str) -> Result<()> {
        let (node, mut members) = (&call.connection.node, self.members.lock());
        if members.contains_key(topic) {
            return Ok(());
        }
        let (group, charge) =
            (node.transactions.group(&producer_group(topic))?, node.registry.take(MEMBER_BYTES)?);
        let (commands, engine) = (self.commands.clone(), node.port.engine.clone());
        let host = call.connection.ends.local;
        let member = group.join(call.identity.clone(), move |Check { half, .. }| {
            let Half { token, topic, message } = half;
            let transaction_id = token.0.to_string();
            let Ok(record) = to_record(&message.into_message(transaction_id.clone()), 1, host)
            else {
                return false;
            };
            let mut message =
                message::from_record(&Name { name: topic, ..Name::default() }, record, None);
            message.system.kind = TRANSACTIONAL;
            let check = Some(proto::Check { message, transaction_id });
            let frames = Frames::of(&Command { check, ..Command::default() }).charged(&engine);
            frames.is_some_and(|frames| commands.try_send(frames).is_ok())
        });
        members.insert(topic.to_owned(), (member, charge));
        Ok(())
    }
}

impl Call<'_> {
    pub async fn telemetry(&self, reader: &mut Reader<'_>, writer: &mut Writer) -> Result<()> {
        let (commands, mut unwritten) = mpsc::channel(MAX_UNWRITTEN);
        let stream = Arc::new(Stream { commands, members: Mutex::default() });
        let open = &self.connection.producers.0;
        open.lock().insert(self.client_id.clone(), stream.clone());
        let reading = async {
            while reader.has_more().await {
                let (command, _charges) =
                    reader.read::<Command>(COMMAND_NESTING, Priority::Urgent).await?;
                let Some(settings) = command.settings else { continue };
                self.connection.refused.lock().take_if(|(id, _)| *id == self.client_id);
                let settings = Some(self.agree(settings, &stream).inspect_err(|status| {
                    *self.connection.refused.lock() =
                        Some((self.client_id.clone(), status.clone()));
                })?);
                let reply =
                    Frames::of(&Command { status: Some(Status::ok()), settings, check: None });
                let reply =
                    reply.charged(self.connection.engine()).ok_or_else(no_room_for_reply)?;
                _ = stream.commands.send(reply).await;
            }
            Ok(())
        };
        let writing = async {
            while let Some(frames) = unwritten.recv().await
                && writer.write(frames, None).await
            {}
        };
        let outcome = tokio::select! {
            outcome = reading => outcome,
            () = writing => Ok(()),
            () = self.abandoned.cancelled() => Ok(()),
        };
        open.lock().retain(|_, it| !Arc::ptr_eq(it, &stream));
        outcome
    }

    /// The settings that the client is to use.
    fn agree(&self, theirs: Settings, stream: &Stream) -> Result<Settings> {
        let Settings { client_kind, publishing, subscribing, .. } = theirs;
        let limits = self.connection.engine().limits();
        let ours = match (publishing, subscribing) {
            _ if LITE_CONSUMERS.map(Some).contains(&client_kind) => return Err(no_lite_topics()),
            (Some(publishing), _) => {
                for Name { name, .. } in &publishing.topics {
                    // What is wrong with a topic is said when it is sent to.
                    if names::topic(name)
                        .is_ok_and(|it| self.caller.may(Role::Publish, Scope::Topic(&it)))
                    {
                        stream.join(self, name)?;
                    }
                }
                for_producer(limits)
            }
            (_, Some(subscribing)) => {
                names::group(&subscribing.group.name)?;
                // Its application would never see a failed receive. This stops its start.
                if client_kind == Some(PUSH_CONSUMER) {
                    for proto::Subscription { topic, filter } in &subscribing.subscriptions {
                        self.caller
                            .require(Role::Consume, Scope::Topic(&names::topic(&topic.name)?))?;
                        receive::selector(filter, limits)?;
                    }
                }
                for_consumer(subscribing.group.name, limits)
            }
            (None, None) => return Err(Status::invalid("settings: give topics or a subscription")),
        };
        Ok(Settings { client_kind, metrics: Some(proto::Metrics { is_on: false }), ..ours })
    }
}

/// It does not check the kinds of its messages, so that a refusal comes with laterq's reason.
fn for_producer(limits: &Limits) -> Settings {
    let [first, longest] = SEND_BACKOFF_MS.map(Time::from_millis);
    let exponential = Some(proto::Exponential { first, longest, factor: 2.0 });
    let max_body_bytes = limits.body_bytes.try_into().unwrap_or(i32::MAX);
    Settings {
        retries: Some(proto::Retries { max_attempts: SEND_ATTEMPTS, exponential, ladder: None }),
        publishing: Some(proto::Publishing { topics: Vec::new(), max_body_bytes }),
        ..Settings::default()
    }
}

/// It is never told to keep an order or to count attempts. The group does both.
fn for_consumer(group: String, limits: &Limits) -> Settings {
    let steps = limits.delay_levels_ms.iter().copied().map(Time::from_millis).collect();
    let (max_attempts, ladder) = (DEFAULT_ATTEMPTS as i32, Some(proto::Ladder { steps }));
    Settings {
        retries: Some(proto::Retries { max_attempts, exponential: None, ladder }),
        subscribing: Some(proto::Subscribing {
            group: Name { name: group, ..Name::default() },
            subscriptions: Vec::new(),
            batch_size: Some(PUSH_BATCH),
            wait: Some(Time::from_millis(PUSH_WAIT_MS)),
        }),
        ..Settings::default()
    }
}
