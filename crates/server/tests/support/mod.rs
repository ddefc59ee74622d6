//! A real server on a free port and a temporary folder, spoken to in raw JSON.

#![allow(dead_code, reason = "each test binary uses its own part")]

pub mod daemon;

use std::net::{SocketAddr, TcpListener};
use std::sync::LazyLock;
use std::time::Duration;

use laterq_core::Store;
use laterq_embedded::{EmbeddedStore, Options};
use laterq_server::{Config, Server};
use reqwest::header::HeaderMap;
use reqwest::{Client, Method, RequestBuilder};
use serde_json::{Value, json};
use tempfile::TempDir;

/// Only a broken test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(90);

pub struct Broker {
    server: Option<Server>,
    pub config: Config,
    client: Client,
    _folder: TempDir,
}

impl Broker {
    /// With the test clock.
    pub async fn start() -> Self {
        Self::with(|_| {}).await
    }

    pub async fn with(adjust: impl FnOnce(&mut Config)) -> Self {
        let folder = TempDir::new().unwrap();
        let mut config = Config {
            listen: "127.0.0.1:0".parse().unwrap(),
            data: folder.path().join("data"),
            test_clock: true,
            ..Config::default()
        };
        adjust(&mut config);
        let server = Some(Server::start(config.clone()).await.unwrap());
        Self { server, config, client: client(), _folder: folder }
    }

    pub async fn stop(&mut self) {
        if let Some(server) = self.server.take() {
            server.shutdown().await.unwrap();
        }
    }

    /// Starts again from `self.config`, on another port.
    pub async fn restart(&mut self) {
        self.stop().await;
        self.server = Some(Server::start(self.config.clone()).await.unwrap());
    }

    /// Stops, writes to the data folder what the API would refuse, and starts again.
    pub async fn plant<T>(
        &mut self,
        write: impl AsyncFnOnce(&dyn Store) -> laterq_core::Result<T>,
    ) {
        self.stop().await;
        let mut options = Options::new(&self.config.data);
        options.test_clock = self.config.test_clock;
        let store = EmbeddedStore::open(options).unwrap();
        write(&store).await.unwrap();
        store.close().await.unwrap();
        drop(store);
        self.restart().await;
    }

    pub fn server(&self) -> &Server {
        self.server.as_ref().expect("the server is stopped")
    }

    pub fn url(&self) -> String {
        self.server().url()
    }

    pub fn address(&self) -> SocketAddr {
        self.server().address()
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.url()))
    }

    pub async fn get(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::GET, path)).await
    }

    pub async fn delete(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::DELETE, path)).await
    }

    /// `body` is a JSON value, or text that is sent as it is.
    pub async fn post(&self, path: &str, body: impl ToString) -> Reply {
        Reply::to(self.request(Method::POST, path).body(body.to_string())).await
    }

    pub async fn put(&self, path: &str, body: impl ToString) -> Reply {
        Reply::to(self.request(Method::PUT, path).body(body.to_string())).await
    }

    pub async fn patch(&self, path: &str, body: impl ToString) -> Reply {
        Reply::to(self.request(Method::PATCH, path).body(body.to_string())).await
    }

    pub async fn advance(&self, by: &str) {
        self.post("/v1/clock", json!({"advance": by})).await.ok();
    }

    pub async fn publish(&self, topic: &str, messages: impl ToString) -> Value {
        let reply = self.post(&format!("/v1/topics/{topic}/messages"), messages).await;
        assert_eq!(reply.status, 201, "{}", reply.text);
        reply.ok()
    }

    pub async fn receive(&self, topic: &str, group: &str, request: Value) -> Vec<Value> {
        let path = format!("/v1/topics/{topic}/groups/{group}/receive");
        self.post(&path, request).await.messages()
    }

    /// Leases what is ready right now, up to 1,000 messages.
    pub async fn drain(&self, topic: &str, group: &str) -> Vec<Value> {
        self.receive(topic, group, json!({"max": 1000, "wait": "0s"})).await
    }

    /// Returns once exactly `count` long polls are waiting.
    pub async fn until_polls_wait(&self, count: usize) {
        until(async || self.server().engine().waiting_polls() == count).await;
    }
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Reply {
    pub async fn to(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Self { status, headers, text: response.text().await.unwrap() }
    }

    /// The JSON of a success; `null` for a 204.
    #[track_caller]
    pub fn ok(&self) -> Value {
        assert!((200..300).contains(&self.status), "{}: {}", self.status, self.text);
        if self.status == 204 {
            return Value::Null;
        }
        assert_eq!(self.headers["content-type"], "application/json");
        serde_json::from_str(&self.text).unwrap()
    }

    #[track_caller]
    pub fn messages(&self) -> Vec<Value> {
        self.ok()["messages"].as_array().unwrap().clone()
    }

    /// Asserts a problem with this status, the code that goes with it, and `cause` in its detail.
    #[track_caller]
    pub fn refused(&self, status: u16, cause: &str) {
        assert_eq!(self.status, status, "expected {cause:?}, got {}", self.text);
        assert_eq!(self.headers["content-type"], "application/problem+json");
        let problem: Value = serde_json::from_str(&self.text).unwrap();
        let code = match status {
            400 | 405 => "invalid_request",
            401 => "unauthorized",
            403 => "forbidden",
            404 => "not_found",
            409 => "conflict",
            412 => "stale",
            413 | 431 => "too_large",
            429 => "overloaded",
            503 => "unavailable",
            507 => "storage_full",
            _ => panic!("no code is known for {status}"),
        };
        assert_eq!((&problem["status"], &problem["code"]), (&json!(status), &json!(code)));
        assert_eq!(self.headers.contains_key("retry-after"), status == 429);
        let detail = problem["detail"].as_str().unwrap();
        assert!(detail.contains(cause), "expected {cause:?} in {detail:?}");
    }
}

pub fn client() -> Client {
    laterq_net::install_provider();
    let client =
        Client::builder().no_proxy().timeout(PATIENCE).redirect(reqwest::redirect::Policy::none());
    // No web site is called, so there is no need to load the system's certificates.
    client.tls_certs_only([]).build().unwrap()
}

/// The URL of a port that this process holds and never answers on, for a webhook that is not to be called.
pub fn silent_url() -> String {
    static PORT: LazyLock<TcpListener> =
        LazyLock::new(|| TcpListener::bind("127.0.0.1:0").unwrap());
    format!("http://{}/", PORT.local_addr().unwrap())
}

/// Returns once `holds` does.
pub async fn until(holds: impl AsyncFn() -> bool) {
    let reached = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    tokio::time::timeout(PATIENCE, reached).await.expect("it never came to be");
}

/// A time in a reply, as milliseconds since the Unix epoch.
#[track_caller]
pub fn millis(time: &Value) -> i64 {
    time.as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_millisecond()
}

/// One field of each of the objects, as a JSON array.
pub fn each(objects: &[Value], field: &str) -> Value {
    objects.iter().map(|object| object[field].clone()).collect()
}
