//! A connection's requests. They are admitted in the order of their arrival, and what has to wait
//! for the store goes on in a task.

use std::io;
use std::net::SocketAddr;

use laterq_engine::{Charge, Engine, FREE_BYTES, Priority};
use tokio::io::AsyncRead;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::access::Signatures;
use crate::answer::Answer;
use crate::consume::{Consumers, check_subscription};
use crate::incoming::Incoming;
use crate::outgoing::{Outbox, Responder};
use crate::port::Node;
use crate::produce::{self, Client, Producers, Publisher, Sending};
use crate::refusal::{Refusal, Result};
use crate::routes::Broker;
use crate::unserved::not_served;
use crate::wire::{MAX_JSON_BODY_BYTES, Reply, Request, code};
use crate::{look_up, manage, names};

/// A header of this size needs no room in the budget, so that a full budget can still be reported.
const FREE_HEAD_BYTES: usize = 8 << 10;
/// How many times its size a JSON body of tiny entries takes while it is parsed.
const PARSED_COPIES: usize = 16;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Ends {
    pub local: SocketAddr,
    pub peer: SocketAddr,
}

pub(crate) struct Session<'a> {
    node: &'a Node,
    engine: &'a Engine,
    ends: Ends,
    broker: Broker,
    signatures: Signatures,
    outbox: Outbox,
    producers: Producers<'a>,
    consumers: Consumers,
    tasks: JoinSet<()>,
}

impl<'a> Session<'a> {
    pub fn new(node: &'a Node, ends: Ends, outbox: Outbox) -> Self {
        let (engine, mut tasks) = (&node.port.engine, JoinSet::new());
        let broker = Broker::new(node.port.advertised.as_deref(), ends.local);
        let (publisher, publishing) = Publisher::new(node.registry.clone(), broker.name.clone());
        tasks.spawn(publishing);
        Self {
            node,
            engine,
            ends,
            broker,
            signatures: Signatures::default(),
            outbox,
            producers: Producers::new(node, ends.local, publisher),
            consumers: Consumers::new(node.registry.clone(), ends.local),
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
        let Self { producers, consumers, mut tasks, .. } = self;
        drop(producers);
        consumers.leave().await;
        while tasks.join_next().await.is_some() {}
    }

    async fn take_frame(
        &mut self,
        incoming: &mut Incoming<impl AsyncRead + Unpin>,
    ) -> io::Result<()> {
        let sizes = incoming.sizes().await?;
        let budget = match self.signatures.is_stranger(&self.node.port.tokens.get()) {
            true => &self.node.stranger_budget,
            false => self.engine.request_budget(),
        };
        let mut head_charge =
            (sizes.head > FREE_HEAD_BYTES).then(|| budget.open(sizes.head, Priority::Ordinary));
        let head = incoming.read(sizes.head, head_charge.as_mut(), 0).await?;
        let mut request = head
            .and_then(|head| Request::decode(sizes.format, head))
            .ok_or_else(|| io::Error::other("a header is damaged, or there is no room for it"))?;
        if request.head.is_reply() {
            return incoming.skip(sizes.body).await;
        }
        let size = sizes.head + sizes.body;
        if let Err(refusal) = self.check_head(&request, size) {
            self.outbox.admit(&request, 0).await?.send(Err(refusal));
            return incoming.skip(sizes.body).await;
        }
        let responder = self.outbox.admit(&request, size).await?;
        // Consumers are what ends an overload.
        let is_send = produce::is_send(request.head.code);
        let mut charge =
            budget.open(size, if is_send { Priority::Ordinary } else { Priority::Urgent });
        let Some(body) = incoming.read(sizes.body, Some(&mut charge), sizes.head).await? else {
            responder.send(Err(Refusal::no_room_for_request()));
            return Ok(());
        };
        request.body = body;
        let answer = match is_send && size > produce::BULKY_BYTES {
            true => self.engine.in_bulk_queue(async { self.handle(request, charge) }).await,
            false => self.handle(request, charge),
        };
        self.deliver(answer, responder);
        Ok(())
    }

    fn check_head(&self, request: &Request, size: usize) -> Result<()> {
        if !matches!(request.head.code, code::ROUTE | code::CLUSTER) {
            Signatures::check_head(&self.node.port.tokens.get(), request)?;
        }
        let limit = self.engine.limits().request_bytes;
        if size > limit {
            let detail = format!("request: is larger than {limit} bytes; send less at a time");
            return Err(Refusal::invalid(detail));
        }
        Ok(())
    }

    fn handle(&mut self, mut request: Request, charge: Charge) -> Result<Answer> {
        match request.head.code {
            code::ROUTE => return self.broker.route(&request).map(Answer::Now),
            code::CLUSTER => return Ok(Answer::Now(self.broker.cluster())),
            _ => {}
        }
        let tokens = self.node.port.tokens.get();
        let caller = self.signatures.caller(&tokens, &request)?;
        let _parsing = self.room_for_parsing(&request)?;
        if produce::is_send(request.head.code) {
            produce::spell_out_fields(&mut request);
        }
        let client = || Client {
            identity: self.signatures.identity(&self.node.port.tokens, &tokens),
            notifier: self.outbox.notifier(&request),
        };
        match request.head.code {
            code if produce::is_send(code) => {
                if names::retry_group(request.text("topic")?).is_some() {
                    return self.consumers.send_to_retry_topic(caller, &request);
                }
                let sending = Sending::new(self.engine, caller, &request, self.ends.peer, charge)?;
                self.producers.send(caller, &request, sending, client)
            }
            code::END_TRANSACTION => self.producers.end_transaction(caller, &request, client()),
            code::QUERY_MESSAGE => look_up::query(self.engine, caller, &request, self.ends.local),
            code::VIEW_MESSAGE => self.consumers.view(caller, &request),
            code::EARLIEST_STORE_TIME => look_up::earliest_time(self.engine, caller, &request),
            code::RECALL => manage::recall(self.engine, caller, &request),
            code::CREATE_TOPIC => manage::create_topic(self.engine, caller, &request),
            code::HEARTBEAT => {
                let answer = self.consumers.heartbeat(&request);
                self.producers.heartbeat(caller, self.consumers.producer_groups(), client);
                answer
            }
            code::UNREGISTER => {
                self.producers.unregister(&request);
                self.consumers.unregister(&request)
            }
            code::MEMBERS => self.consumers.members(&request),
            code::CHECK_SUBSCRIPTION => check_subscription(&request, self.engine.limits()),
            code::LOCK => self.consumers.lock(caller, &request),
            // An orderly consumer that stops unlocks before its last commit, so its leases stay.
            code::UNLOCK => Ok(Answer::Now(Reply::ok())),
            code::QUERY_OFFSET => self.consumers.start(caller, &request),
            code::SEARCH_OFFSET | code::MIN_OFFSET | code::MAX_OFFSET => {
                self.consumers.search(caller, &request)
            }
            code::PULL | code::LITE_PULL => self.consumers.pull(caller, &request),
            code::COMMIT_OFFSET => self.consumers.commit(caller, &request),
            code::SEND_BACK => self.consumers.send_back(caller, &request),
            code::SET_REQUEST_MODE => self.consumers.set_mode(caller, &request),
            code::QUERY_ASSIGNMENT => self.consumers.assign(caller, &request, &self.broker.name),
            code::POP => self.consumers.pop(caller, &request, &self.broker.name),
            code::ACK | code::CHANGE_INVISIBLE_TIME => {
                self.consumers.settle_popped(caller, &request)
            }
            other => Err(not_served(other)),
        }
    }

    fn room_for_parsing(&self, request: &Request) -> Result<Option<Charge>> {
        let has_json = matches!(
            request.head.code,
            code::HEARTBEAT
                | code::LOCK
                | code::CHECK_SUBSCRIPTION
                | code::SET_REQUEST_MODE
                | code::QUERY_ASSIGNMENT
        );
        let bytes = request.body.len().min(MAX_JSON_BODY_BYTES) * PARSED_COPIES;
        let take = || self.engine.budget().take(bytes, Priority::Urgent);
        (has_json && bytes > FREE_BYTES)
            .then(|| take().ok_or_else(Refusal::no_room_for_request))
            .transpose()
    }

    fn deliver(&mut self, answer: Result<Answer>, responder: Responder) {
        match answer {
            Err(refusal) => responder.send(Err(refusal)),
            Ok(Answer::Now(reply)) => responder.send(Ok(reply)),
            Ok(Answer::Queued(enqueue)) => enqueue(responder),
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
