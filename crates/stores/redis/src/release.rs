//! Taking back the leases that no consumer has seen.

use std::sync::Arc;
use std::time::{Duration, Instant};

use redis::Value;

use crate::backend::Backend;
use crate::layout::Shard;
use crate::scripts::RELEASE;
use crate::servers::Effect;
use crate::shard::Target;
use crate::unseen::Doubt;

const PAUSE: Duration = Duration::from_millis(500);

impl Backend {
    pub async fn release_unseen(self: Arc<Self>) {
        loop {
            tokio::time::sleep(PAUSE).await;
            let (count, mut away) = (self.unseen.doubts.lock().len(), Vec::new());
            for _ in 0..count {
                let Some(mut doubt) = self.unseen.doubts.lock().pop_front() else { break };
                if away.contains(&doubt.shard) || !self.release(&mut doubt, &mut away).await {
                    self.unseen.doubts.lock().push_back(doubt);
                }
            }
        }
    }

    /// Returns whether the doubt is settled.
    async fn release(&self, doubt: &mut Doubt, away: &mut Vec<Shard>) -> bool {
        let target = Target::group(&doubt.topic, &doubt.group, Effect::Looks).on(doubt.shard);
        match self.try_call(&RELEASE, target, |call| _ = call.arg(&doubt.lease[..])).await {
            // The receive may still be on its way, over another connection.
            Ok(Some(Value::Nil)) => {
                doubt.first_look.get_or_insert_with(Instant::now).elapsed() > 4 * PAUSE
            }
            Ok(_) => true,
            Err(_) => {
                away.push(doubt.shard);
                false
            }
        }
    }
}
