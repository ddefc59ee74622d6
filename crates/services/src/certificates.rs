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
        tools::debian(&["openssl"])?;
        let folder = TempDir::with_prefix("laterq-certificates-")?;
        let issue = |words: &str| {
            let common = "req -x509 -days 30 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256";
            let mut openssl = Command::new("openssl");
            tools::output(
                openssl.args(common.split(' ').chain(words.split(' '))).current_dir(&folder),
            )
        };
        issue("-subj /CN=authority -keyout ca.key -out ca.pem")?;
        issue(
            "-subj /CN=localhost -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key \
             -addext basicConstraints=critical,CA:FALSE \
             -addext subjectAltName=DNS:localhost,IP:127.0.0.1",
        )?;
        let [ca, cert, key] = ["ca.pem", "cert.pem", "key.pem"].map(|it| folder.path().join(it));
        Ok(Self { ca, cert, key, _folder: folder })
    }
}
