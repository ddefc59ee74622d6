//! What producers ask for: sends, the ends of transactions, and recalls.

use laterq_engine::{Charge, CheckedMessage, Priority, Role, Scope};

use super::call::Frames;
use super::failure::{Result, code};
use super::message::{self, PACKED, TRANSACTIONAL};
use super::proto::{self, Message, Outcome, Sent, Status};
use super::service::Call;
use crate::produce::{self, Birth, to_message};
use crate::refusal::Refusal;
use crate::transactions::{Decision, Token};
use crate::wire::{Entry, IS_COMPRESSED, decompress};
use crate::{manage, names};

const COMMIT: i32 = 1;
const ROLLBACK: i32 = 2;
/// A recall handle is the client's id of the message, then this, and the remoting protocol's.
const JOINT: char = '.';

/// These producers have no groups: any that sends to a topic is asked about its transactions.
pub(super) fn producer_group(topic: &str) -> String {
    format!("topic.{topic}")
}

impl Call<'_> {
    /// One invalid message refuses a whole batch.
    pub async fn send(
        &self,
        proto::SendRequest { messages }: proto::SendRequest,
    ) -> Result<Frames> {
        let (engine, node) = (self.connection.engine(), &self.connection.node);
        let spelled = match &messages[..] {
            [first, rest @ ..] if rest.iter().all(|it| it.topic.name == first.topic.name) => {
                &first.topic.name
            }
            _ => return Err(Status::invalid("messages: give one or more, all for one topic")),
        };
        let topic = engine.topic(self.caller, names::topic(spelled)?)?;
        topic.require(Role::Publish)?;
        let check = async { messages.iter().map(|it| self.check(it)).collect::<Result<Vec<_>>>() };
        let size = messages.iter().map(|it| it.body.len()).sum::<usize>();
        let is_bulky = size > produce::BULKY_BYTES || messages[0].system.encoding == PACKED;
        let checked = if is_bulky { engine.in_bulk_queue(check).await } else { check.await };
        let (checked, _charges): (Vec<_>, Vec<_>) = checked?.into_iter().unzip();
        let sent = |it: &Message| Sent {
            status: Status::ok(),
            id: it.system.id.clone(),
            ..Sent::default()
        };
        let mut entries: Vec<_> = messages.iter().map(sent).collect();

        if messages
            .iter()
            .any(|it| it.system.message_group.as_ref().is_some_and(|it| !it.is_empty()))
        {
            node.fifo.note_send(engine, topic.name()).await?;
        }
        if messages.iter().any(|it| it.system.kind == TRANSACTIONAL) {
            let Ok([half]) = <[_; 1]>::try_from(checked) else {
                return Err(Status::invalid("messages: a transaction takes one at a time"));
            };
            let group = node.transactions.group(&producer_group(spelled))?;
            self.connection.producers.note_half(self, spelled)?;
            entries[0].transaction_id =
                group.prepare(self.caller, spelled, half)?.await?.0.to_string();
        } else {
            let (mut published, now) = (Vec::new(), engine.now().millis());
            produce::store(&topic, &node.registry, checked, &mut published).await?;
            for ((entry, message), stored) in entries.iter_mut().zip(&messages).zip(&published) {
                if message.system.due_at.is_some() && stored.due_at > now {
                    let handle = manage::recall_handle(spelled, "laterq", stored);
                    entry.recall_handle = format!("{}{JOINT}{handle}", entry.id);
                }
            }
        }
        Ok(Frames::of(&proto::SendReply { status: Status::ok(), entries }))
    }

    pub async fn end_transaction(&self, request: proto::EndRequest) -> Result<Frames> {
        let spelled = &request.topic.name;
        self.caller.require(Role::Publish, Scope::Topic(&names::topic(spelled)?))?;
        let token = request.transaction_id.parse().map(Token).map_err(|_| {
            Status::new(code::BAD_TRANSACTION, "transaction_id: is not from a send to laterq")
        })?;
        let decision = match request.resolution {
            COMMIT => Some(Decision::Commit),
            ROLLBACK => Some(Decision::RollBack),
            // The producer does not know yet, and will be asked again.
            _ => None,
        };
        if let Some(decision) = decision {
            let group = self.connection.node.transactions.group(&producer_group(spelled))?;
            group.end(token, decision, self.identity.clone()).await?;
        }
        Ok(Frames::of(&Outcome { status: Status::ok() }))
    }

    pub async fn recall(&self, request: proto::RecallRequest) -> Result<Frames> {
        let (id, handle) = request.handle.rsplit_once(JOINT).unwrap_or_default();
        manage::recall_by(self.connection.engine(), self.caller, &request.topic.name, handle)?
            .await?;
        Ok(Frames::of(&proto::TextReply { status: Status::ok(), text: id.to_owned() }))
    }

    /// The charge is for its body, if that was unpacked.
    fn check(&self, message: &Message) -> Result<(CheckedMessage, Option<Charge>)> {
        let (engine, mut charge) = (self.connection.engine(), None);
        let (limits, now, entry) = (engine.limits(), engine.now(), message::to_entry(message)?);
        let flag = if message.system.encoding == PACKED { IS_COMPRESSED } else { 0 };
        let body = decompress(entry.body, flag, limits.body_bytes, |room| {
            charge = None;
            charge = engine.request_budget().take(room, Priority::Ordinary);
            charge.as_ref().map(drop).ok_or_else(Refusal::no_room_for_request)
        })?;
        charge.iter_mut().for_each(|charge| charge.correct_to(body.len()));
        let at = message.system.born_at.map_or(now.millis(), proto::Time::millis);
        // Only a message group asks for order. The client takes its queues in turn.
        let birth = Birth { at, host: self.connection.ends.peer, queue: None };
        Ok((to_message(Entry { body, ..entry }, birth, limits, now)?, charge))
    }
}
