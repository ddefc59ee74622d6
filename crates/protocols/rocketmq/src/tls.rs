//! The port's side of TLS.

use std::error::Error;
use std::sync::Arc;

use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;

/// What gRPC clients ask for in the handshake. The others ask for nothing.
pub(crate) const HTTP_2: &[u8] = b"h2";

/// The gRPC clients for Java and Go use TLS by default, and take any certificate. So without one
/// from the operator, the port makes up its own, as RocketMQ does.
pub(crate) fn acceptor(configured: Option<&ServerConfig>) -> Option<TlsAcceptor> {
    let made = configured.cloned().map_or_else(self_signed, Ok);
    let mut config =
        made.inspect_err(|error| tracing::warn!(%error, "cannot make a certificate")).ok()?;
    config.alpn_protocols = vec![HTTP_2.to_vec()];
    Some(Arc::new(config).into())
}

fn self_signed() -> Result<ServerConfig, Box<dyn Error>> {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
    let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
    let config = ServerConfig::builder_with_provider(Arc::new(laterq_net::provider()))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth();
    Ok(config.with_single_cert(vec![made.cert.der().clone()], key.into())?)
}
