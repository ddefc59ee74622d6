use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;

use crate::{Error, Result};

/// Names its provider, so that the program's own choice of a default one is left alone.
pub(crate) fn config(has_tls: bool, ca_cert: Option<&[u8]>) -> Result<ClientConfig> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds anywhere")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(Error::invalid)?;
    let config = match (has_tls, ca_cert) {
        (_, Some(pem)) => config.with_root_certificates(roots(pem)?),
        (true, None) => config.with_platform_verifier().map_err(Error::invalid)?,
        // Loading the system's certificates takes time, and fails in an image that has none.
        _ => config.with_root_certificates(RootCertStore::empty()),
    };
    Ok(config.with_no_client_auth())
}

/// The TLS error behind `error`, if there is one.
pub(crate) fn failure(error: &reqwest::Error) -> Option<&rustls::Error> {
    let first: &(dyn std::error::Error + 'static) = error;
    // An I/O error's `source` skips the error that it wraps.
    let mut causes =
        std::iter::successors(Some(first), |&cause| match cause.downcast_ref::<std::io::Error>() {
            Some(io) => io.get_ref().map(|inner| inner as _),
            None => cause.source(),
        });
    causes.find_map(|cause| cause.downcast_ref())
}

fn roots(pem: &[u8]) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem).map_while(Result::ok));
    if roots.is_empty() {
        return Err(Error::invalid(
            "ca_cert: no certificate found; give PEM, which starts with -----BEGIN CERTIFICATE-----",
        ));
    }
    Ok(roots)
}
