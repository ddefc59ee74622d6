//! The client against a real server.

mod consuming;
mod failures;
mod gathering;
mod nodes;
mod publishing;
mod scenarios;
mod sending;
mod settings;
mod working;

use laterq_client::{Client, Content, Delivery, Group, Receive, Topic};
use laterq_server::{Config, Server, Token};

struct Broker {
    client: Client,
    topic: Topic,
    group: Group,
    server: Server,
    _folder: tempfile::TempDir,
}

impl Broker {
    async fn start() -> Self {
        Self::with_tokens(Vec::new()).await
    }

    async fn with_tokens(tokens: Vec<Token>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let config = Config {
            listen: "127.0.0.1:0".parse().unwrap(),
            data: folder.path().into(),
            test_clock: true,
            tokens,
            webhook_hosts: vec!["127.0.0.1".to_owned()],
            ..Config::default()
        };
        let server = Server::start(config).await.unwrap();
        let client = Client::new(server.url()).unwrap();
        let topic = client.topic("orders");
        Self { group: topic.group("closer"), topic, client, server, _folder: folder }
    }

    async fn due(&self) -> Vec<Delivery> {
        self.group.receive(Receive::new().max(100).wait("0s").lease("10m")).await.unwrap()
    }
}

fn texts(messages: &[impl Content]) -> Vec<String> {
    messages.iter().map(|message| message.text().unwrap()).collect()
}
