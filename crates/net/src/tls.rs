//! TLS settings for the connections that laterq opens.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use laterq_core::{Error, Result};
use rustls::ClientConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls_platform_verifier::BuilderVerifierExt;

use crate::verifier::{Check, Verifier};

/// Whom to trust, and who we are. All are PEM files.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Trust {
    /// Instead of the system's authorities. It may hold the server's own certificate.
    pub ca_file: Option<PathBuf>,
    /// With `key_file`, for a server that asks for a client certificate.
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
}

impl Trust {
    /// Those that are set, each with the name of its setting.
    pub fn files(&self) -> impl Iterator<Item = (&'static str, &Path)> {
        let files = [&self.ca_file, &self.cert_file, &self.key_file];
        let named = ["ca_file", "cert_file", "key_file"].into_iter().zip(files);
        named.filter_map(|(name, file)| Some((name, file.as_deref()?)))
    }
}

pub fn client_config(trust: &Trust) -> Result<ClientConfig> {
    client_config_with(trust, Check::Everything)
}

pub fn client_config_with(trust: &Trust, check: Check) -> Result<ClientConfig> {
    let general = |cause: rustls::Error| Error::invalid(format!("cannot set up TLS: {cause}"));
    let config = ClientConfig::builder_with_provider(Arc::new(provider()))
        .with_safe_default_protocol_versions()
        .map_err(general)?;
    let config = if trust.ca_file.is_none() && check != Check::Nothing {
        config.with_platform_verifier().map_err(general)?
    } else {
        let trusted = trust.ca_file.as_ref().map(|file| certificates("ca_file", file));
        let algorithms = provider().signature_verification_algorithms;
        let verifier = Verifier::new(trusted.transpose()?.unwrap_or_default(), check, algorithms);
        config.dangerous().with_custom_certificate_verifier(Arc::new(verifier))
    };
    match (&trust.cert_file, &trust.key_file) {
        (None, None) => Ok(config.with_no_client_auth()),
        (Some(cert_file), Some(key_file)) => {
            let key = PrivateKeyDer::from_pem_file(key_file)
                .map_err(|cause| unreadable("key_file", key_file, cause))?;
            config
                .with_client_auth_cert(certificates("cert_file", cert_file)?, key)
                .map_err(|cause| unreadable("key_file", key_file, cause))
        }
        _ => Err(Error::invalid("cert_file and key_file go together; give both or neither")),
    }
}

/// For a library that builds its own settings from the process's default provider.
pub fn install_provider() {
    // This fails only if the process has its provider already.
    _ = provider().install_default();
}

/// For settings that are built elsewhere, such as a server's.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but needs only a C compiler")]
pub fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

fn certificates(setting: &str, file: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let read = CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    match read.map_err(|cause| unreadable(setting, file, cause))? {
        none if none.is_empty() => Err(unreadable(setting, file, "it holds no PEM certificate")),
        certificates => Ok(certificates),
    }
}

fn unreadable(setting: &str, file: &Path, cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("{setting}: cannot use {}: {cause}", file.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_is_missing_or_not_pem_is_named() {
        for (file, cause) in [("absent.pem", "No such file"), ("Cargo.toml", "no PEM certificate")]
        {
            let trust = Trust { ca_file: Some(file.into()), ..Trust::default() };
            let error = client_config(&trust).unwrap_err().to_string();
            assert!(error.starts_with(&format!("ca_file: cannot use {file}")), "{error}");
            assert!(error.contains(cause), "{error}");
        }
    }
}
