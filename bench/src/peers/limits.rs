//! What a peer cannot do, or not at full size.

use std::time::Duration;

use laterq_loadgen::{Plan, Workload};

use super::PeerName;

/// For one run on a slow peer, with its start.
const SLOW_RUN_LIMIT: Duration = Duration::from_secs(360);
const LARGEST_SLOW_BACKLOG: u64 = 1_000_000;
/// ActiveMQ's scheduler pauses for over 10 s when it is behind, and then delivers the rest.
const SLOW_PATIENCE: Duration = Duration::from_secs(60);

impl PeerName {
    pub fn is_laterq(self) -> bool {
        use PeerName::*;
        matches!(
            self,
            Laterq
                | LaterqClient
                | LaterqRedis
                | LaterqPostgres
                | LaterqJournal
                | LaterqJournalFollower
        )
    }

    /// Where its promise is weaker than a sync before every confirmation.
    pub fn weakness(self) -> Option<&'static str> {
        match self {
            Self::Rabbitmq => Some(
                "acks are not confirmed, and a crash can lose a message as it is dead-lettered",
            ),
            Self::Kafka => Some("the relay's timers are in memory only, and a crash loses them"),
            Self::Rocketmq => Some("acks are confirmed without a sync"),
            _ => None,
        }
    }

    /// The plan at a size that this peer gets through, or why it cannot run it.
    pub fn fit(self, plan: &Plan) -> Result<Plan, &'static str> {
        let mut plan = plan.clone();
        let Some(most) = self.most_messages() else { return Ok(plan) };
        plan.patience = SLOW_PATIENCE;
        match (plan.workload, self) {
            (Workload::Orders | Workload::Checkout, Self::Rabbitmq | Self::Kafka) => {
                return Err("it cannot cancel");
            }
            (Workload::Orders | Workload::Checkout, Self::Activemq) => {
                return Err("it cannot cancel by key");
            }
            (Workload::Checkout, _) => return Err("it cannot deduplicate, and fills too slowly"),
            (Workload::Backlog, Self::Kafka) => return Err("a restart loses its timers"),
            // A smaller backlog would make its memory and its restart look better than they are.
            (Workload::Backlog, _) => {
                let largest = if self == Self::Activemq { most } else { LARGEST_SLOW_BACKLOG };
                if plan.messages > largest {
                    return Err("it fills too slowly");
                }
            }
            (Workload::Lateness, _) => plan.backlog = plan.backlog.min(most),
            _ => plan.messages = plan.messages.min(most),
        }
        Ok(plan)
    }

    pub fn run_limit(self) -> Option<Duration> {
        self.most_messages().map(|_| SLOW_RUN_LIMIT)
    }

    /// Whether the plan takes minutes on this peer, and so is left out after the first round.
    pub fn runs_once(self, plan: &Plan) -> bool {
        let most = self.most_messages().unwrap_or(LARGEST_SLOW_BACKLOG);
        let filled = match plan.workload {
            Workload::Backlog => plan.messages,
            Workload::Checkout => plan.backlog,
            _ => 0,
        };
        self != Self::Laterq && filled > most
    }

    /// What a slow peer gets through in 10 to 20 s.
    fn most_messages(self) -> Option<u64> {
        match self {
            Self::Kafka => Some(500_000),
            Self::Rabbitmq | Self::Rocketmq => Some(100_000),
            Self::Beanstalkd => Some(40_000),
            Self::Activemq => Some(20_000),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_peer_gets_fewer_messages_but_never_a_smaller_backlog() {
        let fit = |peer: PeerName, workload| {
            peer.fit(&Plan::standard(workload)).map(|plan| (plan.messages, plan.backlog))
        };
        assert_eq!(fit(PeerName::Redis, Workload::Burst), Ok((1_000_000, 1_000_000)));
        assert_eq!(fit(PeerName::Rabbitmq, Workload::Burst), Ok((100_000, 1_000_000)));
        assert_eq!(fit(PeerName::Activemq, Workload::Lateness), Ok((40_000, 20_000)));
        assert_eq!(fit(PeerName::Rabbitmq, Workload::Backlog), Ok((1_000_000, 1_000_000)));
        assert_eq!(fit(PeerName::Activemq, Workload::Backlog), Err("it fills too slowly"));
        assert_eq!(fit(PeerName::Kafka, Workload::Orders), Err("it cannot cancel"));
        assert_eq!(fit(PeerName::Redis, Workload::Checkout), Ok((1_000_000, 10_000_000)));
        assert!(fit(PeerName::Beanstalkd, Workload::Checkout).is_err());
    }
}
