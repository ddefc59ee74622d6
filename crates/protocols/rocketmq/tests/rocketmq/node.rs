//! A server with both ports.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use laterq_services::{Laterq, free_port, shared_url};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

/// How long anything may take on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(120);
pub const ADMIN: &str = "admin-secret";

pub struct Node {
    pub server: Laterq,
    /// Of the RocketMQ port.
    pub address: String,
}

impl Node {
    /// `config` is TOML.
    pub fn start(config: &str) -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        let server = Laterq::with_config(config, &["--rocketmq-listen", &address]).unwrap();
        Self { server, address }
    }

    /// With [`ADMIN`], and the tokens `producer-secret` and `consumer-secret` on `shop.*`.
    pub fn with_tokens(config: &str) -> Self {
        Self::start(&format!(
            "{config}\ntoken = '{ADMIN}'\n\
             [[tokens]]\ntoken = 'producer-secret'\nroles = ['publish']\ntopics = ['shop.*']\n\
             [[tokens]]\ntoken = 'consumer-secret'\nroles = ['consume']\ntopics = ['shop.*']"
        ))
    }

    /// `call` is a method and a path below `/v1`. A refusal comes back as its problem.
    pub fn http(&self, call: &str, body: Value) -> Value {
        try_http(&self.server.url(), call, body).unwrap()
    }

    pub fn get(&self, path: &str) -> Value {
        self.http(&format!("GET {path}"), Value::Null)
    }

    pub fn publish(&self, topic: &str, messages: Value) -> Value {
        let published = self.http(&format!("POST topics/{topic}/messages"), messages);
        assert!(published["code"].is_null(), "{published}");
        published
    }

    pub fn stored(&self, topic: &str) -> Vec<Value> {
        self.get(&format!("topics/{topic}/messages?limit=1000"))["messages"].list()
    }

    pub fn advance(&self, duration: &str) {
        assert!(self.http("POST clock", json!({"advance": duration}))["now"].is_string());
    }

    /// Waits until the group has these counts of `ready`, `leased`, `retrying` and `dead`.
    pub fn await_counts(&self, topic: &str, group: &str, wanted: [u64; 4]) {
        until(|| {
            let group = self.get(&format!("topics/{topic}/groups/{group}"));
            let counts = ["ready", "leased", "retrying", "dead"].map(|name| group[name].as_u64());
            if counts == wanted.map(Some) { Ok(()) } else { Err(format!("{wanted:?}: {group}")) }
        });
    }
}

/// The setting for a new part of a shared server. `option` is what names such a part there.
pub fn shared_store(variable: &str, option: &str) -> String {
    let url = shared_url(variable).unwrap();
    let joint = if url.contains('?') { '&' } else { '?' };
    // A loaded machine can stall Redis for longer than the usual timeout.
    let timeout = if url.starts_with("redis") { "&timeout=2m" } else { "" };
    format!("store = '{url}{joint}{option}=rocketmq_{}{timeout}'", fastrand::u32(..))
}

/// [`Node::http`] for a node that may be down.
pub fn try_http(url: &str, call: &str, body: Value) -> reqwest::Result<Value> {
    static CLIENT: LazyLock<(Runtime, reqwest::Client)> = LazyLock::new(|| {
        laterq_net::install_provider();
        let client = reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0);
        (Runtime::new().unwrap(), client.timeout(PATIENCE).build().unwrap())
    });
    let (method, path) = call.split_once(' ').unwrap();
    let url = format!("{url}/v1/{path}");
    let request = CLIENT.1.request(Method::from_bytes(method.as_bytes()).unwrap(), url);
    let body = if body.is_null() { String::new() } else { body.to_string() };
    let request = request.bearer_auth(ADMIN).body(body);
    let bytes = CLIENT.0.block_on(async { request.send().await?.bytes().await })?;
    Ok(serde_json::from_slice(&bytes).unwrap_or_default())
}

/// Polls for what nothing signals. The error says how things stand.
pub fn until<T>(mut reached: impl FnMut() -> Result<T, String>) -> T {
    let began = Instant::now();
    loop {
        match reached() {
            Ok(outcome) => return outcome,
            Err(state) => assert!(began.elapsed() < PATIENCE, "waited in vain for {state}"),
        }
        std::thread::sleep((began.elapsed() / 10).max(Duration::from_millis(10)));
    }
}

pub trait Json {
    fn text(&self) -> &str;
    fn number(&self) -> i64;
    fn list(&self) -> Vec<Value>;
    /// Of an RFC 3339 time.
    fn millis(&self) -> i64 {
        laterq_core::parse_time("time", self.text(), None).unwrap()
    }
}

impl Json for Value {
    #[track_caller]
    fn text(&self) -> &str {
        self.as_str().unwrap_or_else(|| panic!("{self} is not text"))
    }

    #[track_caller]
    fn number(&self) -> i64 {
        self.as_i64().unwrap_or_else(|| panic!("{self} is not a number"))
    }

    #[track_caller]
    fn list(&self) -> Vec<Value> {
        self.as_array().unwrap_or_else(|| panic!("{self} is not a list")).clone()
    }
}
