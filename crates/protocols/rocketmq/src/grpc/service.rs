//! Who makes a call, and which method answers it.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use h2::server::SendResponse;
use h2::{Reason, RecvStream};
use http::{HeaderMap, Request};
use laterq_core::excerpt;
use laterq_engine::Priority::{Ordinary, Urgent};
use laterq_engine::{Caller, Charge, Tokens, no_room_for_reply};
use tokio_util::sync::CancellationToken;

use super::call::{Frames, Reader, Writer};
use super::failure::{Result, code, no_lite_topics};
use super::holding::{Handed, Settling};
use super::proto::{self, Name, Outcome, Status};
use super::{Connection, message};
use crate::identity::Identity;
use crate::names;
use crate::queues::QUEUES;
use crate::refusal::Refusal;

const SERVICE: &str = "/apache.rocketmq.v2.MessagingService/";
const TELEMETRY: &str = "Telemetry";
const ACK: &str = "AckMessage";
const CHANGE: &str = "ChangeInvisibleDuration";
const GIVE_UP: &str = "ForwardMessageToDeadLetterQueue";
/// With its task, its stream and a short reply.
const CALL_BYTES: usize = 12 << 10;
const MAX_CLIENT_ID_BYTES: usize = 512;
const READ_AND_WRITE: i32 = 4;
const ALL_QUEUES: i32 = -1;

/// A call whose caller is known.
pub(super) struct Call<'a> {
    pub connection: &'a Connection,
    pub caller: &'a Caller,
    pub identity: Identity,
    pub client_id: String,
    /// Once it is, nobody will read the reply.
    pub abandoned: CancellationToken,
    _charge: Charge,
}

pub(super) fn settles(path: &str) -> bool {
    matches!(path.strip_prefix(SERVICE), Some(ACK | CHANGE | GIVE_UP))
}

pub(super) async fn serve(
    connection: Arc<Connection>,
    request: Request<RecvStream>,
    mut respond: SendResponse<Bytes>,
    settling: Option<Settling>,
) {
    let (engine, tokens) = (connection.engine(), connection.node.port.tokens.get());
    let (head, body) = request.into_parts();
    let mut reader = Reader::new(engine, body);
    let path = head.uri.path().to_owned();
    let call = Call::new(&connection, &tokens, &head.headers);
    drop(head);
    let log = |status: &Status| {
        let (peer, Status { code, message: cause }) = (connection.ends.peer, status);
        if connection.node.registry.log.admits(code, (&path, cause)) {
            let method = excerpt(path.trim_start_matches(SERVICE));
            tracing::warn!(%peer, %method, cause, "refused a RocketMQ request");
        }
    };
    // A refusal also takes memory until its client has read it.
    let room = call.is_err().then(|| connection.node.stranger_budget.take(CALL_BYTES, Ordinary));
    if matches!(room, Some(None)) {
        return respond.send_reset(Reason::REFUSED_STREAM);
    }
    match path.strip_prefix(SERVICE) {
        // Here a client would ignore a status in a message.
        None | Some(TELEMETRY) => {
            let mut writer = Writer::open(engine, respond);
            let outcome = match &call {
                Ok(call) if path.starts_with(SERVICE) => {
                    Box::pin(call.telemetry(&mut reader, &mut writer)).await
                }
                Ok(_) => Err(not_served(&path)),
                Err(status) => Err(status.clone()),
            };
            let status = outcome.inspect_err(log).err().unwrap_or_else(Status::ok);
            writer.write(Frames::default(), Some(&status)).await;
        }
        Some(method) => {
            let outcome = match &call {
                Ok(call) => {
                    let mut answer = pin!(call.answer(method, &mut reader));
                    tokio::select! {
                        biased;
                        outcome = &mut answer => outcome,
                        // What has been begun in the store is finished.
                        _ = poll_fn(|context| respond.poll_reset(context)) => {
                            call.abandoned.cancel();
                            answer.await
                        }
                    }
                }
                Err(status) => Err(status.clone()),
            };
            drop(settling);
            let (frames, handed) = outcome.unwrap_or_else(|status| {
                log(&status);
                (Frames::of(&Outcome { status }), None)
            });
            let is_written = Writer::open(engine, respond).write(frames, Some(&Status::ok())).await;
            if let Some(handed) = handed.filter(|_| !is_written) {
                Box::pin(handed.take_back()).await;
            }
        }
    }
    connection.ended.run_until_cancelled(reader.skip_rest()).await;
}

impl<'a> Call<'a> {
    fn new(
        connection: &'a Connection,
        tokens: &'a Option<Tokens>,
        headers: &HeaderMap,
    ) -> Result<Self> {
        let header = |name| headers.get(name).map_or(&[][..], |value| value.as_bytes());
        let (caller, identity) = {
            let mut signatures = connection.signatures.lock();
            let caller = signatures
                .dated_caller(tokens, header("authorization"), header("x-mq-date-time"))
                .map_err(|refusal| Status::new(code::UNAUTHORIZED, refusal.detail))?;
            (caller, signatures.identity(&connection.node.port.tokens, tokens))
        };
        let id = header("x-mq-client-id");
        let client_id = String::from_utf8_lossy(&id[..id.len().min(MAX_CLIENT_ID_BYTES)]).into();
        let _charge = connection.engine().budget().take(CALL_BYTES, Urgent);
        let _charge = _charge.ok_or_else(Refusal::no_room_for_request)?;
        connection.consumers.note_call(&client_id);
        let abandoned = connection.ended.child_token();
        Ok(Self { connection, caller, identity, client_id, abandoned, _charge })
    }

    async fn answer(
        &self,
        method: &str,
        reader: &mut Reader<'_>,
    ) -> Result<(Frames, Option<Handed>)> {
        // Consumers are what ends an overload, so only sends are ordinary.
        macro_rules! with_request {
            ($method:ident) => {
                with_request!($method, &[], Urgent)
            };
            ($method:ident, $nesting:expr, $priority:expr) => {{
                let (request, _charges) = reader.read($nesting, $priority).await?;
                Box::pin(self.$method(request)).await?
            }};
        }
        let done = || Frames::of(&Outcome { status: Status::ok() });
        let frames = match method {
            "ReceiveMessage" => return Ok(with_request!(receive)),
            "SendMessage" => with_request!(send, message::SEND_NESTING, Ordinary),
            "EndTransaction" => with_request!(end_transaction),
            "RecallMessage" => with_request!(recall),
            ACK => with_request!(ack),
            CHANGE => with_request!(change_invisible_time),
            GIVE_UP => with_request!(give_up),
            "QueryRoute" => with_request!(route),
            "QueryAssignment" => with_request!(assign),
            "Heartbeat" => done(),
            "NotifyClientTermination" => {
                self.connection.consumers.note_stop(&self.client_id);
                self.connection.producers.note_stop(&self.client_id);
                done()
            }
            "SyncLiteSubscription" => return Err(no_lite_topics()),
            "PullMessage" | "UpdateOffset" | "GetOffset" | "QueryOffset" => {
                let instead = "use a SimpleConsumer, or a client of the remoting protocol";
                return Err(Refusal::not_served("reading by offset over gRPC", instead).into());
            }
            other => return Err(not_served(other)),
        };
        Ok((frames.charged(self.connection.engine()).ok_or_else(no_room_for_reply)?, None))
    }

    async fn route(&self, request: proto::RouteRequest) -> Result<Frames> {
        if let Some((id, status)) = &*self.connection.refused.lock()
            && *id == self.client_id
        {
            return Err(status.clone());
        }
        let queue = queue(request.topic, request.endpoints)?;
        let queues = (0..QUEUES.into()).map(|id| proto::Queue { id, ..queue.clone() }).collect();
        Ok(Frames::of(&proto::RouteReply { status: Status::ok(), queues }))
    }

    async fn assign(&self, request: proto::AssignmentRequest) -> Result<Frames> {
        names::group(&request.group.name)?;
        let queue = queue(request.topic, request.endpoints)?;
        let assignments = vec![proto::Assignment { queue }];
        Ok(Frames::of(&proto::AssignmentReply { status: Status::ok(), assignments }))
    }
}

/// It is wherever the client was told to connect, which is right behind NAT and load balancers too.
fn queue(topic: Name, endpoints: Bytes) -> Result<proto::Queue> {
    const MAX_BYTES: usize = 16 << 10;
    names::topic(&topic.name)?;
    if endpoints.is_empty() || endpoints.len() + topic.namespace.len() > MAX_BYTES {
        return Err(Status::invalid(format!("endpoints: give 1 to {MAX_BYTES} bytes of them")));
    }
    Ok(proto::Queue {
        topic,
        id: ALL_QUEUES,
        permission: READ_AND_WRITE,
        broker: proto::Broker { name: "laterq".into(), endpoints },
        message_kinds: message::KINDS.to_vec(),
    })
}

fn not_served(method: &str) -> Status {
    let instead = "manage it with its command line, HTTP API or console";
    Refusal::not_served(&format!("the method {}", excerpt(method)), instead).into()
}
