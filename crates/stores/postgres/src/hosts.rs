//! Finding the one of a URL's hosts that takes writes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::time::timeout;

use crate::connection::{Connection, Failure, Route};

pub(crate) struct Hosts {
    pub hosts: Vec<Host>,
    /// For each host, up to the end of the login.
    pub patience: Duration,
    /// Where the next search begins.
    pub first: AtomicUsize,
}

pub(crate) struct Host {
    pub route: Arc<Route>,
    /// For when TLS fails on `route`, or the server's rules refuse that kind of connection.
    pub fallback: Option<Arc<Route>>,
}

impl Hosts {
    pub async fn connect(&self) -> Result<Connection, Failure> {
        let (count, first) = (self.hosts.len(), self.first.load(Ordering::Relaxed));
        let mut causes = vec![String::new(); count];
        for index in (first..first + count).map(|turn| turn % count) {
            causes[index] = match timeout(self.patience, self.hosts[index].connect()).await {
                Ok(Ok(connection)) => {
                    self.first.store(index, Ordering::Relaxed);
                    return Ok(connection);
                }
                Ok(Err(cause)) => cause,
                Err(_) => Failure::Silence(self.patience).to_string(),
            };
        }
        Err(Failure::Unreachable(causes.join("; the next host: ")))
    }

    /// For a host that lets a node in and then does not answer.
    pub fn try_others_first(&self) {
        self.first.fetch_add(1, Ordering::Relaxed);
    }
}

impl Host {
    async fn connect(&self) -> Result<Connection, String> {
        let failure = match Connection::open(&self.route).await {
            Ok(connection) => return Ok(connection),
            Err(failure) => failure,
        };
        let mut cause = failure.to_string();
        if matches!(failure.tls_error(), Some(rustls::Error::InvalidCertificate(_))) {
            cause += UNTRUSTED;
        }
        let may_differ = failure.tls_error().is_some() || failure.code() == Some(NO_HBA_ENTRY);
        match self.fallback.as_ref().filter(|_| may_differ) {
            Some(route) => {
                Connection::open(route).await.map_err(|last| format!("{cause}; then: {last}"))
            }
            None => Err(cause),
        }
    }
}

const NO_HBA_ENTRY: &str = "28000";
const UNTRUSTED: &str = " (give the certificate or its authority as sslrootcert, with \
    sslmode=verify-ca if it does not name this host; or write sslmode=no-verify to trust any server)";
