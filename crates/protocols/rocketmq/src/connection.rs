//! One connection, from its first byte to its end.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use laterq_engine::{ConnectionCharge, Priority, TLS_BYTES};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufWriter};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::incoming::Incoming;
use crate::port::Node;
use crate::session::{Ends, Session};
use crate::{grpc, outgoing, tls};

/// No frame starts with these: it would be longer than any limit.
const TLS_HANDSHAKE: u8 = 0x16;
const HTTP_2_PREFACE: &[u8] = b"PRI";
/// For the last replies to get out before the reset.
const LINGER: Duration = Duration::from_millis(200);

pub(crate) async fn converse(stream: TcpStream, node: Arc<Node>, mut charge: ConnectionCharge) {
    let peer = stream.peer_addr().ok().map(tracing::field::display);
    let Err(error) = open(stream, &node, &mut charge).await else { return };
    // Anything else is the doing of the client or the network.
    let was_closed_here = matches!(
        error.kind(),
        io::ErrorKind::Other | io::ErrorKind::InvalidData | io::ErrorKind::TimedOut
    );
    if was_closed_here && node.registry.log.admits("close", error.to_string()) {
        tracing::warn!(peer, %error, "closed a RocketMQ connection");
    } else {
        tracing::debug!(%error, "a RocketMQ connection ended badly");
    }
}

async fn open(
    stream: TcpStream,
    node: &Arc<Node>,
    charge: &mut ConnectionCharge,
) -> io::Result<()> {
    laterq_net::set_up_accepted(&stream)?;
    // When this process ends, clients get a reset and pull again within seconds. After a plain
    // close, the Java client 4.9 would sit out the 30 s timeout of its pulls.
    stream.set_zero_linger()?;
    let plain = |address: SocketAddr| (address.ip().to_canonical(), address.port()).into();
    let ends = Ends { local: plain(stream.local_addr()?), peer: plain(stream.peer_addr()?) };
    let patience = node.port.engine.capacity().client_timeout;
    let mut first = [0; HTTP_2_PREFACE.len()];
    let peeked = timeout(patience, stream.peek(&mut first));
    let Some(peeked) = node.stopping.run_until_cancelled(peeked).await else { return Ok(()) };
    let first = &first[..peeked??.max(1)];
    // Boxed, so that plain connections do not carry the state of the others.
    match node.tls.as_ref().filter(|_| first[0] == TLS_HANDSHAKE) {
        Some(_) if !charge.add(TLS_BYTES, Priority::Ordinary) => {
            Err(io::Error::other("there is no room for TLS; raise max_memory"))
        }
        Some(tls) => {
            Box::pin(async {
                let stream = timeout(patience, tls.accept(stream)).await??;
                match stream.get_ref().1.alpn_protocol() {
                    Some(tls::HTTP_2) => serve_grpc(stream, ends, node, charge).await,
                    _ => serve(stream, ends, node).await,
                }
            })
            .await
        }
        None if HTTP_2_PREFACE.starts_with(first) => {
            Box::pin(serve_grpc(stream, ends, node, charge)).await
        }
        None => serve(stream, ends, node).await,
    }
}

async fn serve_grpc(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    ends: Ends,
    node: &Arc<Node>,
    charge: &mut ConnectionCharge,
) -> io::Result<()> {
    let outcome = grpc::serve(&mut stream, ends, node, charge).await;
    tokio::time::sleep(LINGER).await;
    outcome
}

async fn serve(stream: impl AsyncRead + AsyncWrite, ends: Ends, node: &Node) -> io::Result<()> {
    let capacity = node.port.engine.capacity();
    let (reader, writer) = tokio::io::split(stream);
    let mut writer = BufWriter::new(writer);
    let (outbox, frames) =
        outgoing::channel(node.port.engine.clone(), node.registry.log.clone(), ends.peer);
    let closing = node.stopping.child_token();
    let reading = async {
        let mut session = Session::new(node, ends, outbox);
        let mut incoming = Incoming::new(reader, capacity.client_timeout);
        let ended = closing.run_until_cancelled(session.run(&mut incoming)).await;
        session.finish().await;
        ended.unwrap_or(Ok(()))
    };
    let writing = async {
        let written = frames.write_to(&mut writer, capacity.client_timeout).await;
        // After any other failure the reader ends by itself, once it has taken the last commits.
        if written.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::TimedOut) {
            closing.cancel();
        }
        written
    };
    let (read, written) = tokio::join!(reading, writing);
    written?;
    if !node.stopping.is_cancelled() {
        _ = timeout(LINGER, writer.shutdown()).await;
    }
    tokio::time::sleep(LINGER).await;
    read
}
