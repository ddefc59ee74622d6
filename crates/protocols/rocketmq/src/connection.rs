//! One connection, from its first byte to its end.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use laterq_engine::ConnectionCharge;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufWriter};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use crate::incoming::Incoming;
use crate::outgoing;
use crate::port::Node;
use crate::session::{Ends, Session};

/// No frame starts with this byte: it would be longer than any limit.
const TLS_HANDSHAKE: u8 = 0x16;
/// For the last replies to get out before the reset.
const LINGER: Duration = Duration::from_millis(200);

pub(crate) async fn converse(stream: TcpStream, node: Arc<Node>, _charge: ConnectionCharge) {
    let peer = stream.peer_addr().ok().map(tracing::field::display);
    let Err(error) = open(stream, &node).await else { return };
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

async fn open(stream: TcpStream, node: &Node) -> io::Result<()> {
    laterq_net::set_up_accepted(&stream)?;
    // When this process ends, clients get a reset and pull again within seconds. After a plain
    // close, the Java client 4.9 would sit out the 30 s timeout of its pulls.
    stream.set_zero_linger()?;
    let plain = |address: SocketAddr| (address.ip().to_canonical(), address.port()).into();
    let ends = Ends { local: plain(stream.local_addr()?), peer: plain(stream.peer_addr()?) };
    let patience = node.port.engine.capacity().client_timeout;
    let mut first = [0];
    let peeked = timeout(patience, stream.peek(&mut first));
    let Some(peeked) = node.stopping.run_until_cancelled(peeked).await else { return Ok(()) };
    peeked??;
    match node.port.tls.clone().filter(|_| first == [TLS_HANDSHAKE]) {
        // Boxed, so that plain connections do not carry its state.
        Some(tls) => {
            Box::pin(async {
                let stream = timeout(patience, TlsAcceptor::from(tls).accept(stream)).await??;
                serve(stream, ends, node).await
            })
            .await
        }
        None => serve(stream, ends, node).await,
    }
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
