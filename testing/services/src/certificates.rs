use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use crate::tools;

/// A throwaway authority, and one certificate from it for `localhost` and `127.0.0.1`, which serves
/// a server and a client alike. All are PEM files; the key is PKCS #8.
pub struct Certificates {
    pub ca: PathBuf,
    pub cert: PathBuf,
    pub key: PathBuf,
    _folder: TempDir,
}

impl Certificates {
    pub fn new() -> Result<Self> {
        Self::make(&[
            &format!("req -x509 -days 30 {NEW_KEY} -subj /CN=authority -keyout ca.key -out ca.pem"),
            &format!(
                "req -x509 -days 30 {NEW_KEY} {LOCALHOST} -out cert.pem -CA ca.pem -CAkey ca.key \
                 -addext basicConstraints=critical,CA:FALSE \
                 -addext subjectAltName=DNS:localhost,IP:127.0.0.1"
            ),
        ])
    }

    /// The certificate is its own authority, and names `localhost` only in its subject.
    pub fn self_signed() -> Result<Self> {
        Self::make(&[
            &format!("req -x509 -days 30 {NEW_KEY} {LOCALHOST} -out cert.pem"),
            "x509 -in cert.pem -out ca.pem",
        ])
    }

    /// The certificate has no extensions, and so names `localhost` only in its subject.
    pub fn of_version_1() -> Result<Self> {
        Self::make(&[
            &format!("req -x509 -days 30 {NEW_KEY} -subj /CN=authority -keyout ca.key -out ca.pem"),
            &format!("req {NEW_KEY} {LOCALHOST} -out request.pem"),
            "x509 -req -days 30 -in request.pem -CA ca.pem -CAkey ca.key -out cert.pem",
        ])
    }

    fn make(commands: &[&str]) -> Result<Self> {
        tools::debian(&["openssl"])?;
        let folder = TempDir::with_prefix("laterq-certificates-")?;
        for words in commands {
            tools::output(Command::new("openssl").args(words.split(' ')).current_dir(&folder))?;
        }
        let [ca, cert, key] = ["ca.pem", "cert.pem", "key.pem"].map(|it| folder.path().join(it));
        Ok(Self { ca, cert, key, _folder: folder })
    }
}

const NEW_KEY: &str = "-nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256";
const LOCALHOST: &str = "-subj /CN=localhost -keyout key.pem";
