//! The driver for laterq's HTTP API.

mod caller;
mod connection;
mod http;

use std::time::Duration;

use anyhow::{Context, Result};
use laterq_client::{Client, ClientBuilder};
use serde_json::{Value, json};

use self::caller::Caller;
pub use self::connection::LaterqConnection;
pub use self::http::Http;
use self::http::{Authorization, Refusal};
use crate::{Connection, Key, LEASE_MS, QueryTime, Queue, unix_micros};

const LOOK_UPS: [(&str, &str); 4] = [
    ("counts", ""),
    ("list 100", "/messages?limit=100"),
    ("forecast 24h by 1h", "/forecast?span=24h&step=1h"),
    ("forecast 24h by 1m", "/forecast?span=24h&step=1m"),
];
const LOOK_UP_SAMPLES: usize = 200;
/// A client that may repeat a send gives each message a `dedup_id`.
const RETRY_FOR: Duration = Duration::from_secs(30);

/// A laterq server.
#[derive(Debug, Clone)]
pub struct Laterq {
    address: String,
    authorization: Authorization,
    client: ClientBuilder,
}

impl Laterq {
    /// The name of the consumer group that [`Queue::create`] makes.
    pub const GROUP: &str = "bench";

    /// Takes a URL such as `http://127.0.0.1:7460`.
    pub fn new(url: &str) -> Result<Self> {
        let in_address = |c: char| c.is_ascii_alphanumeric() || ".-_:[]".contains(c);
        let address = url
            .trim_end_matches('/')
            .strip_prefix("http://")
            .filter(|address| !address.is_empty() && address.chars().all(in_address))
            .with_context(|| {
                format!("cannot benchmark {url:?}: give a URL like http://HOST:PORT")
            })?;
        let has_port = address.contains(':') && !address.ends_with(']');
        let address = if has_port { address.to_owned() } else { format!("{address}:80") };
        let client = Client::builder(url).retry_for(RETRY_FOR);
        Ok(Self { address, authorization: Authorization::default(), client })
    }

    /// Sends a bearer token with every request.
    pub fn with_token(self, token: &str) -> Result<Self> {
        let authorization = Authorization::bearer(token)?;
        Ok(Self { authorization, client: self.client.token(token), ..self })
    }

    /// A connection for routes that [`Queue`] does not cover.
    pub async fn http(&self) -> Result<Http> {
        Http::connect(&self.address, self.authorization.clone()).await
    }
}

impl Queue for Laterq {
    type Connection = LaterqConnection;

    async fn create(&self, topic: &str) -> Result<()> {
        let settings = json!({ "lease": format!("{LEASE_MS}ms") });
        self.http().await?.call("PUT", &group_path(topic), &settings).await.map(drop)
    }

    async fn connect(&self, topic: &str) -> Result<LaterqConnection> {
        Ok(LaterqConnection::new(self.http().await?, topic))
    }

    async fn callers(
        &self,
        topic: &str,
        senders: usize,
        consumers: usize,
    ) -> Result<Vec<impl Connection>> {
        let topic = self.client.clone().build()?.topic(topic);
        Ok(vec![Caller { group: topic.group(Self::GROUP), topic }; senders + consumers])
    }

    async fn scheduled(&self, topic: &str) -> Result<u64> {
        let counts = self.http().await?.call("GET", &topic_path(topic), &Value::Null).await?;
        counts["scheduled"].as_u64().context("the topic has no `scheduled` count")
    }

    async fn delete(&self, topic: &str) -> Result<()> {
        match self.http().await?.call("DELETE", &topic_path(topic), &Value::Null).await {
            Err(error) if matches!(error.downcast_ref(), Some(Refusal { status: 404, .. })) => {
                Ok(())
            }
            deleted => deleted.map(drop),
        }
    }

    /// Zero, unless the two clocks provably differ. Then it is the largest offset that fits the
    /// reading, which may overstate lateness by a round trip and a millisecond, but never finds a
    /// punctual message early.
    async fn clock_offset_us(&self) -> Result<i64> {
        let mut http = self.http().await?;
        let asked_us = unix_micros();
        let clock = http.call("GET", "/v1/clock", &Value::Null).await?;
        let answered_us = unix_micros();
        let now: jiff::Timestamp = serde_json::from_value(clock["now"].clone())
            .context("the server's /v1/clock gives no time")?;
        let read_us = now.as_microsecond();
        let agree = (asked_us - 1000..=answered_us + 1000).contains(&read_us);
        Ok(if agree { 0 } else { read_us + 1000 - asked_us })
    }

    async fn time_queries(&self, topic: &str, keys: &[Key]) -> Result<Vec<QueryTime>> {
        let mut times = Vec::new();
        let mut http = self.http().await?;
        for (query, route) in LOOK_UPS {
            let head = http.head("GET", &format!("{}{route}", topic_path(topic)));
            let look_up = async |_| http.send(&head, |_| ()).await.map(drop);
            times.push(QueryTime::of(query, LOOK_UP_SAMPLES, look_up).await?);
        }
        times.push(QueryTime::of_cancels(&mut LaterqConnection::new(http, topic), keys).await?);
        Ok(times)
    }
}

fn topic_path(topic: &str) -> String {
    format!("/v1/topics/{topic}")
}

fn group_path(topic: &str) -> String {
    format!("{}/groups/{}", topic_path(topic), Laterq::GROUP)
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncBufReadExt, BufReader};

    use super::*;

    #[tokio::test]
    async fn the_token_is_sent_and_never_shown() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Laterq::new(&format!("http://{}", listener.local_addr().unwrap())).unwrap();
        let refused = server.clone().with_token("sesame\r\nx: y").unwrap_err();
        let server = server.with_token("sesame").unwrap();
        let mut connection = server.connect("orders").await.unwrap();
        let hear_and_hang_up = async {
            let mut lines = BufReader::new(listener.accept().await.unwrap().0).lines();
            let mut head = Vec::new();
            while let Some(line) = lines.next_line().await.unwrap().filter(|it| !it.is_empty()) {
                head.push(line);
            }
            head
        };
        let (failed, head) = tokio::join!(connection.ack(&[]), hear_and_hang_up);
        assert!(head.contains(&"authorization: Bearer sesame".into()), "{head:?}");
        let shown = format!("{refused:?} {server:?} {connection:?} {:?}", failed.unwrap_err());
        let as_numbers = format!("{:?}", b"sesame");
        assert!(!shown.contains("sesame") && !shown.contains(&as_numbers[1..20]), "{shown}");
    }

    #[test]
    fn only_plain_http_urls_are_taken() {
        let address = |url| Laterq::new(url).map(|server| server.address).ok();
        assert_eq!(address("http://127.0.0.1:7460/").unwrap(), "127.0.0.1:7460");
        assert_eq!(address("http://[::1]").unwrap(), "[::1]:80");
        for url in ["https://localhost", "localhost:7460", "http://", "http://a/b", "http://a\r\nb"]
        {
            assert_eq!(address(url), None, "{url}");
        }
    }
}
