//! Checks that push a laterq server past its bounds, and see what it does then.

mod account;
mod caller;
mod cap;
mod client;
mod crowds;
mod flood;
mod full_store;
mod lanes;
mod large;
mod leases;
mod operations;
mod polls;
mod scene;
mod slow_clients;
mod small_disk;
mod tally;
mod topics;
mod witness;

use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::cap::Cap;
use self::scene::Scene;
use self::small_disk::SmallDisk;
use crate::figures::Outcome;
use crate::peers::{LaterqPeer, Space, Store};
use crate::server::Server;

const MEMORY_CAP: u64 = 512 << 20;
/// What the runner may have open besides the connections of a load.
const SPARE_FILES: u64 = 200;
/// The server's connections under that cap, and its own files.
const NEEDED_FILES: u64 = 12_768;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Overload {
    /// 7,000 clients that trickle a head or a body, or never read a large reply
    SlowClients,
    /// 10,000 waiting polls, and then a message for each
    Polls,
    /// 10,000 topics with a group and messages, and a kill -9
    Topics,
    /// Ten times the sustainable publish load for 10 s
    Flood,
    /// 8,000 messages that are nacked with an error of 32 KiB and leased again
    Errors,
    /// 12 groups with 250,000 leases each
    Leases,
    /// 40 nacks at once, each of 1,000 receipts with an error of 32 KiB
    Nacks,
    /// A store of 256 MiB that is filled, and emptied by cancels
    FullStore,
    /// 80 receivers of 4 MiB bodies at once
    LargeReplies,
    /// A reschedule of one key with 300 bodies of 4 MiB
    LargeKey,
    /// A reschedule of one key with a million messages
    CrowdedKey,
    /// 1,000 publishes with `keep` on a key with 50,000 tags
    Tags,
    /// A seek of a group with a million retries
    Seek,
    /// 1,000 URLs of 40,000 bytes
    LongUrls,
    /// Another tenant's message behind a million of one tenant
    TenantBacklog,
    /// A message of a higher priority behind a million
    PriorityBacklog,
    /// Receives among 100,000 tenants, and among ten
    Tenants,
    /// A cancel by tenant of a hundredth of ten million
    Selection,
    /// That cancel, and then a move to an embedded store that is killed halfway
    Move,
}

impl Overload {
    /// Its usual size, and what that counts.
    pub fn standard_size(self) -> (u64, &'static str) {
        match self {
            Self::SlowClients => (7000, "clients"),
            Self::Polls => (polls::PROMISED, "polls"),
            Self::Topics => (topics::PROMISED, "topics"),
            Self::Flood => (8000, "connections"),
            Self::Errors => (8000, "messages"),
            Self::Leases => (12, "groups"),
            Self::Nacks => (40, "clients"),
            Self::FullStore => (256, "MiB"),
            Self::LargeReplies => (80, "clients"),
            Self::LargeKey => (300, "messages"),
            Self::CrowdedKey => (1_000_000, "messages"),
            Self::Tags => (50_000, "tags"),
            Self::Seek => (1_000_000, "retries"),
            Self::LongUrls => (1000, "clients"),
            Self::TenantBacklog | Self::PriorityBacklog => (1_000_000, "messages"),
            Self::Tenants => (100_000, "tenants"),
            Self::Selection | Self::Move => (10_000_000, "messages"),
        }
    }

    pub fn describe(self, size: &str) -> String {
        let name = self.to_possible_value().expect("every load has a name");
        format!("{}, {size} {}", name.get_name(), self.standard_size().1)
    }

    pub async fn run(self, size: u64, mut peer: LaterqPeer, folder: &Path) -> Result<Outcome> {
        let files = raise_open_file_limit()?;
        if files < NEEDED_FILES {
            let reason = format!("it needs {NEEDED_FILES} open files, and the limit is {files}");
            return Ok(Outcome::Skipped(reason));
        }
        let (cap, mut _disk) = (Cap::new(MEMORY_CAP)?, None);
        peer.cgroup = Some(cap.entrance());
        match (self, &peer.store) {
            (Self::FullStore, Store::Embedded) => {
                peer.space = Space::Folder(_disk.insert(SmallDisk::new(size << 20)?).root());
            }
            (Self::FullStore, Store::Redis(_)) => peer.space = Space::Bytes(size << 20),
            (Self::FullStore, Store::Postgres(_)) => {
                return Ok(Outcome::Skipped("PostgreSQL stops when its disk is full".into()));
            }
            _ => {}
        }
        let server = Server::start(&peer, folder).await?;
        let scene = Scene::new(&server, files - SPARE_FILES);
        let figures = self.play(&scene, size, &peer, folder).await.and_then(|()| scene.finish());
        let kills = cap.kills()?;
        anyhow::ensure!(
            kills == 0,
            server.explain(anyhow::anyhow!("it was killed for its memory"))
        );
        figures.map(Outcome::Measured).map_err(|error| server.explain(error))
    }

    async fn play(
        self,
        scene: &Scene<'_>,
        size: u64,
        peer: &LaterqPeer,
        folder: &Path,
    ) -> Result<()> {
        match self {
            Self::SlowClients => slow_clients::run(scene, size).await,
            Self::Polls => polls::run(scene, size).await,
            Self::Topics => topics::run(scene, size).await,
            Self::Flood => flood::run(scene, size).await,
            Self::Errors => leases::errors(scene, size).await,
            Self::Leases => leases::held(scene, size).await,
            Self::Nacks => leases::nacks(scene, size).await,
            Self::FullStore => full_store::run(scene).await,
            Self::LargeReplies => large::replies(scene, size).await,
            Self::LargeKey => crowds::of_large_bodies(scene, size).await,
            Self::CrowdedKey => crowds::of_small_bodies(scene, size).await,
            Self::Tags => crowds::of_tags(scene, size).await,
            Self::Seek => leases::seek(scene, size).await,
            Self::LongUrls => large::urls(scene, size).await,
            Self::TenantBacklog => lanes::other_tenant(scene, size).await,
            Self::PriorityBacklog => lanes::higher_priority(scene, size).await,
            Self::Tenants => lanes::many_tenants(scene, size).await,
            Self::Selection => operations::close_account(scene, size).await,
            Self::Move => operations::move_away(scene, size, &peer.embedded(), folder).await,
        }
    }
}

fn raise_open_file_limit() -> Result<u64> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    Ok(maximum.unwrap_or(u64::MAX))
}
