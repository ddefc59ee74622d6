//! Opening a link on the leader's HTTP port.
//!
//! Each side proves that it knows the set's secret, which only the journal gives out. Under TLS the
//! proofs also cover the session's keys. That leaves no room for anyone in between, so the
//! certificate need not be trusted, or name the node.

use std::io::{Error, ErrorKind, Result};
use std::net::Ipv4Addr;
use std::sync::Arc;

use hmac::{Hmac, KeyInit, Mac};
use laterq_net::{Check, Trust};
use rustls::{ConnectionCommon, ServerConfig};
use sha2::Sha256;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::address::Address;

/// Neither HTTP nor TLS begins with a zero. The last byte is the protocol's version.
const GREETING: &[u8; 14] = b"\0laterq-node/1";

pub(crate) type Stream = Box<dyn Duplex>;

pub(crate) trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

/// What both sides must know.
#[derive(Clone, Copy)]
pub(crate) struct Credentials {
    pub secret: [u8; 32],
    pub epoch: u64,
}

/// Waits for the first byte, and leaves it unread.
pub async fn is_from_node(stream: &TcpStream) -> bool {
    let mut first = [1];
    stream.peek(&mut first).await.is_ok() && first[0] == GREETING[0]
}

pub(crate) async fn connect(leader: &Address, credentials: Credentials) -> Result<Stream> {
    let mut tcp = TcpStream::connect(leader.host_and_port()).await?;
    tcp.set_nodelay(true)?;
    tcp.write_all(GREETING).await?;
    let (mut stream, binding): (Stream, _) = if leader.has_tls {
        let config = laterq_net::client_config_with(&Trust::default(), Check::Nothing);
        let connector = TlsConnector::from(Arc::new(config.map_err(Error::other)?));
        let tls =
            connector.connect(std::net::IpAddr::from(Ipv4Addr::LOCALHOST).into(), tcp).await?;
        let binding = binding(tls.get_ref().1)?;
        (Box::new(tls), binding)
    } else {
        (Box::new(tcp), [0; 32])
    };
    let (theirs, ours) = (read(&mut stream).await?, random()?);
    let proof = |side: &[u8]| credentials.proof(side, [binding, theirs, ours]);
    write(&mut stream, &[ours, proof(b"follower").finalize().into_bytes().into()].concat()).await?;
    verify(proof(b"leader"), &mut stream).await.map(|()| stream)
}

pub(crate) async fn accept(
    mut tcp: TcpStream,
    tls: Option<Arc<ServerConfig>>,
    credentials: Credentials,
) -> Result<Stream> {
    if read(&mut tcp).await? != *GREETING {
        return Err(Error::other("it speaks another version of the nodes' protocol"));
    }
    let (mut stream, binding): (Stream, _) = match tls {
        Some(config) => {
            let tls = TlsAcceptor::from(config).accept(tcp).await?;
            let binding = binding(tls.get_ref().1)?;
            (Box::new(tls), binding)
        }
        None => (Box::new(tcp), [0; 32]),
    };
    let ours = random()?;
    write(&mut stream, &ours).await?;
    let theirs = read(&mut stream).await?;
    let proof = |side: &[u8]| credentials.proof(side, [binding, ours, theirs]);
    verify(proof(b"follower"), &mut stream).await?;
    write(&mut stream, &proof(b"leader").finalize().into_bytes()).await.map(|()| stream)
}

pub(crate) fn random() -> Result<[u8; 32]> {
    let mut bytes = [0; 32];
    getrandom::getrandom(&mut bytes)
        .map(|()| bytes)
        .map_err(|error| Error::other(error.to_string()))
}

impl Credentials {
    fn proof(&self, side: &[u8], session: [[u8; 32]; 3]) -> Hmac<Sha256> {
        let mac = Hmac::<Sha256>::new_from_slice(&self.secret).expect("any key fits");
        mac.chain_update(self.epoch.to_le_bytes()).chain_update(session.concat()).chain_update(side)
    }
}

fn binding<T>(session: &ConnectionCommon<T>) -> Result<[u8; 32]> {
    session.export_keying_material([0; 32], b"EXPORTER-laterq-node", None).map_err(Error::other)
}

async fn verify(proof: Hmac<Sha256>, stream: &mut Stream) -> Result<()> {
    let refusal = |_| Error::new(ErrorKind::PermissionDenied, "it is no node of this set's lead");
    proof.verify_slice(&read::<32>(stream).await?).map_err(refusal)
}

async fn read<const N: usize>(stream: &mut (impl AsyncRead + Unpin)) -> Result<[u8; N]> {
    let mut bytes = [0; N];
    stream.read_exact(&mut bytes).await.map(|_| bytes)
}

async fn write(stream: &mut Stream, bytes: &[u8]) -> Result<()> {
    stream.write_all(bytes).await?;
    stream.flush().await
}
