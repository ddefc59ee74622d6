//! Loading the server's certificate.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use laterq_engine::Reloadable;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

/// The PEM files that make the server speak HTTPS. They are read at the start, and at each reload.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TlsFiles {
    /// The server's certificate, then any intermediate ones.
    pub cert: PathBuf,
    pub key: PathBuf,
}

impl TlsFiles {
    /// The parser's own errors are dropped, since they quote the file.
    pub(crate) fn load(&self) -> Result<Arc<CertifiedKey>> {
        let chain = CertificateDer::pem_slice_iter(&read("tls_cert", &self.cert)?)
            .collect::<Result<Vec<_>, _>>()
            .ok()
            .filter(|chain| !chain.is_empty())
            .context("tls_cert: the file holds no certificate; give one in PEM")?;
        let key = PrivateKeyDer::from_pem_slice(&read("tls_key", &self.key)?)
            .ok()
            .context("tls_key: the file holds no private key; give one in PEM, not encrypted")?;
        CertifiedKey::from_der(chain, key, &laterq_net::provider())
            .map(Arc::new)
            .context("tls_key: cannot be used with tls_cert; give the key of its first certificate")
    }
}

/// Each handshake shows the certificate as it is then.
pub(crate) fn server_config(
    certificate: Reloadable<Arc<CertifiedKey>>,
) -> Result<Arc<ServerConfig>> {
    let mut config = ServerConfig::builder_with_provider(Arc::new(laterq_net::provider()))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(Latest(certificate)));
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(config))
}

#[derive(Debug)]
struct Latest(Reloadable<Arc<CertifiedKey>>);

impl ResolvesServerCert for Latest {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(Arc::clone(&self.0.get()))
    }
}

/// The path is not shown: it may be the key itself, given in place of a file's name.
fn read(setting: &str, path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("{setting}: cannot read the file that it names"))
}
