//! A connection's requests. They are admitted in the order of their arrival, and what has to wait
//! for the store goes on in a task.

use std::io;

use futures_util::future::BoxFuture;
use laterq_engine::{Caller, Charge, Engine, Priority};
use tokio::io::AsyncRead;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::access::Signatures;
use crate::connection::Ends;
use crate::consume::{Consumers, check_subscription};
use crate::incoming::Incoming;
use crate::listen::Node;
use crate::names;
use crate::outgoing::{Outbox, Responder};
use crate::produce::{self, Publisher, Sending};
use crate::refusal::{Refusal, Result};
use crate::routes::Broker;
use crate::wire::{Reply, Request, code};

/// A header of this size needs no room in the budget, so that a full budget can still be reported.
const FREE_HEAD_BYTES: usize = 8 << 10;
/// From here on, the work of a send outweighs the cost of lining up.
const BULKY_BYTES: usize = 8 << 10;

pub(crate) struct Session<'a> {
    node: &'a Node,
    engine: &'a Engine,
    ends: Ends,
    broker: Broker,
    signatures: Signatures<'a>,
    outbox: Outbox,
    publisher: Publisher,
    consumers: Consumers,
    tasks: JoinSet<()>,
}

/// How a request that was not refused at once gets its reply.
pub(crate) enum Answer {
    Now(Reply),
    Later(BoxFuture<'static, Result<(Reply, Option<Charge>)>>),
    Published(Sending),
    /// Success, and a request to take up the queues of this group.
    Rebalance(String),
}

impl Answer {
    pub fn later(work: impl Future<Output = Result<Reply>> + Send + 'static) -> Self {
        Self::Later(Box::pin(async { Ok((work.await?, None)) }))
    }
}

impl<'a> Session<'a> {
    pub fn new(node: &'a Node, ends: Ends, outbox: Outbox) -> Self {
        let (engine, mut tasks) = (&node.door.engine, JoinSet::new());
        let broker = Broker::new(node.door.advertised.as_deref(), ends.local);
        let (publisher, publishing) = Publisher::new(engine.clone(), broker.name.clone());
        tasks.spawn(publishing);
        Self {
            node,
            engine,
            ends,
            broker,
            signatures: Signatures::new(node.door.tokens.as_ref()),
            outbox,
            publisher,
            consumers: Consumers::new(engine.clone(), node.registry.clone(), ends.local),
            tasks,
        }
    }

    /// Serves until the client closes, idles too long or breaks the framing.
    pub async fn run(&mut self, incoming: &mut Incoming<impl AsyncRead + Unpin>) -> io::Result<()> {
        loop {
            match timeout(self.engine.capacity().idle_timeout, incoming.has_more()).await {
                Ok(Ok(true)) => self.take_frame(incoming).await?,
                Ok(ended) => return ended.map(drop),
                Err(_) if self.outbox.is_idle() && !self.consumers.is_active() => return Ok(()),
                Err(_) => {}
            }
            while self.tasks.try_join_next().is_some() {}
        }
    }

    /// Stores the sends that were read, acks what was committed, and gives back the other leases.
    pub async fn finish(self) {
        let Self { publisher, consumers, mut tasks, .. } = self;
        drop(publisher);
        consumers.leave().await;
        while tasks.join_next().await.is_some() {}
    }

    async fn take_frame(
        &mut self,
        incoming: &mut Incoming<impl AsyncRead + Unpin>,
    ) -> io::Result<()> {
        let sizes = incoming.sizes().await?;
        let budget = match self.signatures.is_stranger() {
            true => &self.node.stranger_budget,
            false => self.engine.request_budget(),
        };
        let head = {
            let mut charge =
                (sizes.head > FREE_HEAD_BYTES).then(|| budget.open(sizes.head, Priority::Ordinary));
            incoming.read(sizes.head, charge.as_mut(), 0).await?
        };
        let mut request = head
            .and_then(|head| Request::decode(sizes.format, head))
            .ok_or_else(|| io::Error::other("a header is damaged, or there is no room for it"))?;
        if request.head.is_reply() {
            return incoming.skip(sizes.body).await;
        }
        let size = sizes.head + sizes.body;
        if let Err(refusal) = self.check_head(&request, size) {
            self.outbox.admit(request.head, 0).await?.send(Err(refusal));
            return incoming.skip(sizes.body).await;
        }
        let responder = self.outbox.admit(request.head, size).await?;
        // Consumers are what ends an overload.
        let is_send = produce::is_send(request.head.code);
        let mut charge =
            budget.open(size, if is_send { Priority::Ordinary } else { Priority::Urgent });
        let Some(body) = incoming.read(sizes.body, Some(&mut charge), sizes.head).await? else {
            responder.send(Err(Refusal::no_room_for_request()));
            return Ok(());
        };
        request.body = body;
        let answer = match is_send && size > BULKY_BYTES {
            true => self.engine.in_bulk_line(async { self.handle(request, charge) }).await,
            false => self.handle(request, charge),
        };
        self.deliver(answer, responder);
        Ok(())
    }

    fn check_head(&self, request: &Request, size: usize) -> Result<()> {
        if !matches!(request.head.code, code::ROUTE | code::CLUSTER) {
            self.signatures.check_head(request)?;
        }
        let limit = self.engine.limits().request_bytes;
        if size > limit {
            let detail = format!("request: is larger than {limit} bytes; send less at a time");
            return Err(Refusal::invalid(detail));
        }
        Ok(())
    }

    fn handle(&mut self, request: Request, charge: Charge) -> Result<Answer> {
        match request.head.code {
            code::ROUTE => return self.broker.route(&request).map(Answer::Now),
            code::CLUSTER => return Ok(Answer::Now(self.broker.cluster())),
            _ => {}
        }
        let caller = self.signatures.caller(&request)?;
        match request.head.code {
            code if produce::is_send(code) => self.send(caller, request, charge),
            code::RECALL => produce::recall(self.engine, caller, &request),
            code::CREATE_TOPIC => produce::create_topic(self.engine, caller, &request),
            code::HEARTBEAT => self.consumers.heartbeat(&request),
            code::UNREGISTER => self.consumers.unregister(&request),
            code::MEMBERS => self.consumers.members(&request),
            code::CHECK_SUBSCRIPTION => check_subscription(&request, self.engine.limits()),
            code::LOCK => self.consumers.lock(caller, &request),
            // An orderly consumer that stops unlocks before its last commit, so its leases stay.
            code::UNLOCK => Ok(Answer::Now(Reply::ok())),
            code::QUERY_OFFSET => self.consumers.start(caller, &request),
            code::PULL | code::LITE_PULL => self.consumers.pull(caller, &request),
            code::COMMIT_OFFSET => self.consumers.commit(caller, &request),
            code::SEND_BACK => self.consumers.send_back(caller, &request),
            other => Err(not_served(other)),
        }
    }

    fn send(&self, caller: &Caller, mut request: Request, charge: Charge) -> Result<Answer> {
        produce::spell_out_fields(&mut request);
        if names::retry_group(request.text("topic")?).is_some() {
            return self.consumers.send_to_retry_topic(caller, &request);
        }
        Sending::new(self.engine, caller, &request, self.ends.peer, charge).map(Answer::Published)
    }

    fn deliver(&mut self, answer: Result<Answer>, responder: Responder) {
        match answer {
            Err(refusal) => responder.send(Err(refusal)),
            Ok(Answer::Now(reply)) => responder.send(Ok(reply)),
            Ok(Answer::Published(sending)) => self.publisher.push(sending, responder),
            Ok(Answer::Rebalance(group)) => {
                responder.send_and_notify(code::REBALANCE, vec![("consumerGroup", group)]);
            }
            Ok(Answer::Later(work)) => {
                self.tasks.spawn(async {
                    match work.await {
                        Ok((reply, charge)) => responder.send_charged(Ok(reply), charge),
                        Err(refusal) => responder.send(Err(refusal)),
                    }
                });
            }
        }
    }
}

fn not_served(code: i32) -> Refusal {
    match code {
        code::END_TRANSACTION => produce::no_transactions(),
        code::SEND_REPLY | code::SEND_REPLY_SHORT => produce::no_request_reply(),
        code::QUERY_MESSAGE | code::VIEW_MESSAGE => Refusal::not_served(
            "message queries on this port",
            "use `laterq list --key`, the HTTP API or the console",
        ),
        code::SEARCH_OFFSET..=code::EARLIEST_STORE_TIME => Refusal::not_served(
            "queue offsets, which seeking and broadcasting need",
            "consume in clustering mode, and replay with `laterq group seek`",
        ),
        code::QUERY_ASSIGNMENT | code::POP => {
            Refusal::not_served("POP consumption", "leave clientRebalance on")
        }
        _ => Refusal::not_served(
            &format!("request code {code}"),
            "manage it with its command line, HTTP API or console",
        ),
    }
}
