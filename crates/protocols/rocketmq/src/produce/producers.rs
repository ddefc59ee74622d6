//! The producers of one connection: their transactions, and the replies that they await.

use std::collections::{HashMap, VecDeque};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use data_encoding::HEXUPPER;
use laterq_core::{Message, excerpt};
use laterq_engine::{Caller, Charge, Role, Scope};
use tokio::time::Instant;

use super::{Publisher, Sending};
use crate::answer::Answer;
use crate::delivery::to_record;
use crate::identity::Identity;
use crate::names;
use crate::outgoing::Notifier;
use crate::port::Node;
use crate::queues::{QUEUES, sent_queue};
use crate::refusal::{Refusal, Result};
use crate::replies::{Awaited, Listening};
use crate::routes::CLUSTER;
use crate::transactions::{Check, Decision, Half, MEMBER_BYTES, Member, ProducerGroup, Token};
use crate::wire::{Reply, Request, code, properties};

/// Of a `sysFlag`, and what they say.
const TRANSACTION_BITS: i32 = 0xc;
const UNKNOWN: i32 = 0;
const PREPARED: i32 = 4;
const COMMIT: i32 = 8;
const ROLLBACK: i32 = 0xc;

/// Beside its correlation id.
const AWAITED_BYTES: usize = 384;

pub(crate) struct Producers<'a> {
    node: &'a Node,
    store_host: SocketAddr,
    publisher: Publisher,
    /// By the client's spelling of the name.
    groups: HashMap<String, (Arc<ProducerGroup>, Member, Charge)>,
    /// Oldest first, each with the time at which its requester gives up.
    awaited: VecDeque<(Instant, Arc<Awaited>, Charge)>,
    listening: Option<Arc<Listening>>,
}

/// Who sent a request, and the way back to them.
pub(crate) struct Client {
    pub identity: Identity,
    pub notifier: Notifier,
}

impl<'a> Producers<'a> {
    pub fn new(node: &'a Node, store_host: SocketAddr, publisher: Publisher) -> Self {
        let (groups, awaited, listening) = Default::default();
        Self { node, store_host, publisher, groups, awaited, listening }
    }

    /// A heartbeat does not say which groups have transactions, so each is ready for checks.
    pub fn heartbeat(&mut self, caller: &Caller, groups: &[String], client: impl Fn() -> Client) {
        self.groups.retain(|name, _| groups.contains(name));
        if caller.may(Role::Publish, Scope::SomeTopic) {
            for name in groups.iter().filter(|name| !name.ends_with(names::INNER_PRODUCER)) {
                // What is wrong with a group is said when it sends a half.
                _ = self.join(name, &client);
            }
        }
    }

    pub fn unregister(&mut self, request: &Request) {
        self.groups.remove(request.optional_text("producerGroup").unwrap_or_default());
    }

    pub fn send(
        &mut self,
        caller: &Caller,
        request: &Request,
        sending: Sending,
        client: impl Fn() -> Client,
    ) -> Result<Answer> {
        if !super::is_reply(request.head.code) {
            sending
                .messages
                .iter()
                .try_for_each(|it| self.await_reply(&it.content.headers, &client))?;
        }
        let given = request.optional_text("properties").unwrap_or_default();
        let sys_flag: i32 = request.optional_number("sysFlag")?.unwrap_or(0);
        if sys_flag & TRANSACTION_BITS != PREPARED
            && properties::find(given, properties::IS_HALF) != Some("true")
        {
            return Ok(self.publisher.queue(sending));
        }
        let Sending { messages, queue, charge, .. } = sending;
        let Ok([message]) = <[_; 1]>::try_from(messages) else {
            return Err(Refusal::invalid(
                "batch: cannot be transactional; send its messages one by one",
            ));
        };
        let group = self.join(request.text("producerGroup")?, &client)?;
        let (prepared, host) =
            (group.prepare(caller, request.text("topic")?, message)?, self.store_host);
        Ok(Answer::later(async move {
            let (Token(token), _charge) = (prepared.await?, charge);
            Ok(Reply::sent(offset_id(host, token), queue, token))
        }))
    }

    pub fn end_transaction(
        &self,
        caller: &Caller,
        request: &Request,
        client: Client,
    ) -> Result<Answer> {
        caller.require(Role::Publish, Scope::SomeTopic)?;
        let decision = match request.number("commitOrRollback")? {
            COMMIT => Decision::Commit,
            ROLLBACK => Decision::RollBack,
            UNKNOWN => return Ok(Answer::Now(Reply::ok())),
            _ => return Err(Refusal::invalid("commitOrRollback: is none of 0, 8 and 12")),
        };
        let group = self.node.transactions.group(request.text("producerGroup")?)?;
        let ended =
            group.end(Token(request.number("tranStateTableOffset")?), decision, client.identity);
        Ok(Answer::later(async move { Ok(ended.await.map(|()| Reply::ok())?) }))
    }

    fn join(&mut self, name: &str, client: impl Fn() -> Client) -> Result<Arc<ProducerGroup>> {
        if let Some((group, ..)) = self.groups.get(name) {
            return Ok(group.clone());
        }
        let (group, charge) =
            (self.node.transactions.group(name)?, self.node.registry.take(MEMBER_BYTES)?);
        let (Client { identity, notifier }, host, spelled) =
            (client(), self.store_host, name.to_owned());
        let member = group.join(identity, move |check| {
            check_request(check, &spelled, host)
                .is_some_and(|it| notifier.send(code::CHECK_TRANSACTION, it))
        });
        self.groups.insert(name.to_owned(), (group.clone(), member, charge));
        Ok(group)
    }

    fn await_reply(
        &mut self,
        headers: &[(String, String)],
        client: impl Fn() -> Client,
    ) -> Result<()> {
        let header =
            |wanted| headers.iter().find(|(name, _)| name == wanted).map(|(_, value)| value);
        let Some(id) = header(properties::REPLY_TO).and(header(properties::CORRELATION_ID)) else {
            return Ok(());
        };
        let ttl = header("TTL").map_or("", String::as_str);
        let ttl_ms = ttl.parse::<u64>().map_err(|_| {
            Refusal::invalid(format!(
                "TTL: {} is not a request's timeout in milliseconds",
                excerpt(ttl)
            ))
        })?;
        let now = Instant::now();
        while self.awaited.pop_front_if(|(until, it, _)| *until < now || it.is_answered()).is_some()
        {
        }
        let (charge, replies) =
            (self.node.registry.take(AWAITED_BYTES + id.len())?, &self.node.replies);
        self.listening.get_or_insert_with(|| replies.listen());
        let (notifier, host) = (client().notifier, self.store_host);
        let deliver = move |reply: &Message| {
            _ = reply_request(reply, host).map(|it| notifier.send(code::PASS_REPLY, it));
        };
        let until = now + Duration::from_millis(ttl_ms.min(u32::MAX.into()));
        self.awaited.extend(replies.expect(id, Box::new(deliver)).map(|it| (until, it, charge)));
        Ok(())
    }
}

/// Clients take a half's id apart, so it has RocketMQ's form: an address, a port and an offset.
fn offset_id(host: SocketAddr, offset: i64) -> String {
    let address = match host {
        SocketAddr::V4(host) => host.ip().octets().to_vec(),
        SocketAddr::V6(host) => host.ip().octets().to_vec(),
    };
    let port = i32::from(host.port()).to_be_bytes();
    HEXUPPER.encode(&[&address[..], &port, &offset.to_be_bytes()].concat())
}

fn check_request(Check { half, count }: Check, group: &str, host: SocketAddr) -> Option<Reply> {
    let Half { token: Token(token), topic, mut message } = half;
    let (id, queue) = (offset_id(host, token), sent_queue(&message.content).unwrap_or(0));
    message.due_at = message.created_at;
    let mut record = to_record(&message.into_message(id.clone()), 1, host).ok()?;
    for (name, value) in [
        (properties::IS_HALF, "true"),
        (properties::PRODUCER_GROUP, group),
        (properties::CHECK_COUNT, &count.to_string()),
    ] {
        properties::push(&mut record.properties, name, value);
    }
    let mut body = Vec::with_capacity(record.size());
    record.encode(&topic, queue, token, token, &mut body);
    let unique_key = properties::find(&record.properties, properties::UNIQUE_KEY)?;
    let request = Reply { body: body.into(), ..Reply::ok() }
        .with("topic", topic)
        .with("tranStateTableOffset", token)
        .with("commitLogOffset", token)
        .with("msgId", unique_key)
        .with("transactionId", unique_key)
        .with("offsetMsgId", id);
    Some(request)
}

fn reply_request(reply: &Message, host: SocketAddr) -> Option<Reply> {
    let record = to_record(reply, 1, host).ok()?;
    let request = Reply { body: record.body, ..Reply::ok() }
        .with("producerGroup", names::INNER_PRODUCER)
        .with("topic", format!("{CLUSTER}_REPLY_TOPIC"))
        .with("defaultTopic", "TBW102")
        .with("defaultTopicQueueNums", QUEUES)
        .with("queueId", 0)
        .with("sysFlag", 0)
        .with("flag", record.flag)
        .with("properties", record.properties)
        .with("reconsumeTimes", 0)
        .with("unitMode", false)
        .with("bornTimestamp", record.born_at)
        .with("bornHost", record.born_host)
        .with("storeTimestamp", record.stored_at)
        .with("storeHost", host);
    Some(request)
}
