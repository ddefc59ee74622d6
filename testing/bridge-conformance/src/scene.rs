//! What one case works with: places of its own on the broker, and a node between them.

use std::sync::Arc;

use laterq_relay::{Bridge, BridgeSettings};

use crate::stores::Data;
use crate::{Client, Config, Fixture, Inbox, Letter, Node, unique};

pub(crate) struct Scene {
    pub client: Arc<Client>,
    pub config: Config,
    pub intake: String,
    pub dead_letter: String,
    pub target: String,
    pub inbox: Inbox,
    store: &'static str,
    bridge: fn(BridgeSettings) -> laterq_core::Result<Bridge>,
}

impl Scene {
    pub async fn new<F: Fixture>(client: Arc<Client>, url: &str, store: &'static str) -> Self {
        let scene = Self::with_defaults::<F>(client, url, store).await;
        Self { config: scene.config.with_lines(F::ID_SETTINGS), ..scene }
    }

    /// With no setting that the migration page does not begin with.
    pub async fn with_defaults<F: Fixture>(
        client: Arc<Client>,
        url: &str,
        store: &'static str,
    ) -> Self {
        let topic = unique("bridged");
        let [intake, target] = ["in", "out"].map(|end| F::place(&format!("{topic}.{end}")));
        let config = Config::from_page(F::PAGE, 0).with("url", url);
        let config = config.with("topic", topic).with("intake", &*intake).with("target", &*target);
        let dead_letter = F::dead_letter(&intake);
        client.create_intake(&intake, &dead_letter).await;
        let inbox = client.create_target(&target).await;
        Self { client, config, intake, dead_letter, target, inbox, store, bridge: F::bridge }
    }

    pub async fn start(&self) -> Node {
        self.start_with(self.config.clone()).await
    }

    pub async fn start_with(&self, config: Config) -> Node {
        let mut node = self.open().await;
        node.run((self.bridge)(config.settings()).unwrap());
        node
    }

    /// A node that runs no bridge yet.
    pub async fn open(&self) -> Node {
        Node::open(self.data(), &self.config).await
    }

    pub fn data(&self) -> Data {
        Data::new(self.store)
    }

    pub fn bridge(&self) -> Bridge {
        (self.bridge)(self.config.settings()).unwrap()
    }

    pub async fn send(&self, letters: impl IntoIterator<Item = Letter>) {
        self.client.send(&self.intake, letters).await;
    }
}
