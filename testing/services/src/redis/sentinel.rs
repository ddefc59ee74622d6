use anyhow::Result;

use super::{Server, hosts, redis_program};

/// A primary and its replica, watched by three Sentinels under the name `main`.
pub struct Sentinels {
    pub primary: Server,
    pub replica: Server,
    pub sentinels: Vec<Server>,
}

impl Sentinels {
    /// They replace a primary that has been silent for three seconds.
    pub fn start() -> Result<Self> {
        let primary = Server::start("")?;
        let replica = primary.replica("")?;
        let settings = format!(
            "sentinel monitor main 127.0.0.1 {} 2\nsentinel down-after-milliseconds main 3000\n\
             sentinel failover-timeout main 5000",
            primary.port
        );
        let start = |_| Server::launch(redis_program("redis-sentinel")?, &settings);
        let sentinels = (0..3).map(start).collect::<Result<Vec<_>>>()?;
        for sentinel in &sentinels {
            sentinel.wait_for("INFO sentinel", "slaves=1,sentinels=3")?;
        }
        Ok(Self { primary, replica, sentinels })
    }

    pub fn url(&self) -> String {
        format!("redis+sentinel://{}/main", hosts(&self.sentinels))
    }
}
