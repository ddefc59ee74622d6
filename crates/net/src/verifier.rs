//! Checking a server's certificate against a file, as OpenSSL's clients do.
//!
//! Private servers have certificates that the rules of the web refuse: one that is its own
//! authority, one that names its host only in its subject, and one of version 1.

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_cert::der::oid::AssociatedOid;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::{Certificate, Version};

/// What is checked of a server's certificate.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Check {
    Everything,
    /// Not the host name. With the system's authorities that would prove nothing, so it is checked.
    Issuer,
    Nothing,
}

#[derive(Debug)]
pub(crate) struct Verifier {
    trusted: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    check: Check,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    pub fn new(
        trusted: Vec<CertificateDer<'static>>,
        check: Check,
        algorithms: WebPkiSupportedAlgorithms,
    ) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().cloned());
        Self { trusted, roots, check, algorithms }
    }

    fn check_issuer(
        &self,
        shown: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), Error> {
        if self.trusted.contains(shown) {
            return check_dates(&Certificate::from_der(shown).map_err(bad_encoding)?, now);
        }
        let Some(certificate) = of_version_1(shown) else {
            let (parsed, all) = (ParsedCertificate::try_from(shown)?, self.algorithms.all);
            return verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &self.roots,
                chain,
                now,
                all,
            );
        };
        let signed = certificate.tbs_certificate.to_der().map_err(bad_encoding)?;
        let has_signed = |issuer: Certificate| {
            let key = issuer.tbs_certificate.subject_public_key_info.subject_public_key;
            let (key, signature) = (key.raw_bytes(), certificate.signature.raw_bytes());
            self.algorithms
                .all
                .iter()
                .any(|it| it.verify_signature(key, &signed, signature).is_ok())
        };
        if !self.trusted.iter().filter_map(|it| Certificate::from_der(it).ok()).any(has_signed) {
            return Err(CertificateError::UnknownIssuer.into());
        }
        check_dates(&certificate, now)
    }

    /// `None` unless it is of version 1, which the usual checks of a signature cannot read.
    fn check_signature_by_key(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Option<Result<HandshakeSignatureValid, Error>> {
        let key =
            of_version_1(shown)?.tbs_certificate.subject_public_key_info.to_der().ok()?.into();
        Some(crypto::verify_tls13_signature_with_raw_key(
            message,
            &key,
            signature,
            &self.algorithms,
        ))
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.check != Check::Nothing {
            self.check_issuer(shown, chain, now)?;
        }
        if self.check == Check::Everything && !is_named_by_subject(shown, host) {
            verify_server_name(&ParsedCertificate::try_from(shown)?, host)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let usual = || crypto::verify_tls12_signature(message, shown, signature, &self.algorithms);
        self.check_signature_by_key(message, shown, signature).unwrap_or_else(usual)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let usual = || crypto::verify_tls13_signature(message, shown, signature, &self.algorithms);
        self.check_signature_by_key(message, shown, signature).unwrap_or_else(usual)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn of_version_1(shown: &CertificateDer<'_>) -> Option<Certificate> {
    Certificate::from_der(shown).ok().filter(|it| it.tbs_certificate.version == Version::V1)
}

fn check_dates(certificate: &Certificate, now: UnixTime) -> Result<(), Error> {
    let validity = certificate.tbs_certificate.validity;
    if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
        Err(CertificateError::NotValidYet.into())
    } else if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
        Err(CertificateError::Expired.into())
    } else {
        Ok(())
    }
}

/// The subject counts only in a certificate that lists no names.
fn is_named_by_subject(shown: &CertificateDer<'_>, host: &ServerName<'_>) -> bool {
    let Ok(Certificate { tbs_certificate: fields, .. }) = Certificate::from_der(shown) else {
        return false;
    };
    let lists_names =
        fields.extensions.iter().flatten().any(|it| it.extn_id == SubjectAltName::OID);
    let mut parts = fields.subject.0.iter().flat_map(|part| part.0.iter());
    let name = parts.find(|part| part.oid == COMMON_NAME).map(|part| part.value.value());
    !lists_names && name.is_some_and(|name| name.eq_ignore_ascii_case(host.to_str().as_bytes()))
}

fn bad_encoding(_: x509_cert::der::Error) -> Error {
    CertificateError::BadEncoding.into()
}
