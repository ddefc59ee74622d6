//! Kills the server at seeded points, and repeats the request that each kill falls on.

use std::time::Duration;

use anyhow::{Context, Result};
use laterq_client::Client;

use crate::server::Server;
use crate::timeline::{Action, Step};

/// About what a synced request takes.
const FLIGHT_MICROS: u64 = 1500;

pub struct KilledServer {
    server: Server,
    /// Not yet carried out.
    kills: Vec<Kill>,
    /// The step at which this round began, until a kill has fallen in it. With one kill to a round,
    /// restarts never add up to the timeline's margin.
    round: Option<usize>,
    pub killed: u64,
    /// Requests that a kill left without a reply.
    pub repeated_requests: u64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Request {
    Clock,
    Publish,
    Cancel,
    Receive,
    Ack,
    /// Never killed.
    Other,
}

/// Falls on the first such request from its step on.
struct Kill {
    step: usize,
    request: Request,
    timing: Timing,
}

#[derive(Clone, Copy)]
enum Timing {
    Before,
    InFlight(Duration),
    /// The request is done, but its reply is treated as lost. A kill in flight seldom hits this.
    BeforeReply,
}

impl KilledServer {
    /// `steps` must not be empty.
    pub fn new(server: Server, steps: &[Step], kills: u16, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let kills = (0..kills).map(|_| {
            let step = random.u64(..steps.len() as u64) as usize;
            let request = match steps[step].action {
                Action::Place => Request::Publish,
                Action::Pay => Request::Cancel,
                Action::LookEarly => Request::Clock,
                Action::TimeOut if random.bool() => Request::Receive,
                Action::TimeOut => Request::Ack,
            };
            let timing = match random.u8(..4) {
                0 => Timing::Before,
                1 => Timing::BeforeReply,
                _ => Timing::InFlight(Duration::from_micros(random.u64(..FLIGHT_MICROS))),
            };
            Kill { step, request, timing }
        });
        Self { server, kills: kills.collect(), round: None, killed: 0, repeated_requests: 0 }
    }

    pub fn begin_round(&mut self, first_step: usize) {
        self.round = Some(first_step);
    }

    /// Makes a request, and makes it again if a kill takes its reply. Any other failure is an error.
    pub async fn call<T>(
        &mut self,
        request: Request,
        send: impl AsyncFn(Client) -> laterq_client::Result<T>,
    ) -> Result<T> {
        let failed = || format!("a request failed: {request:?}");
        if let Some(timing) = self.take_kill(request) {
            let reply = send(self.server.client.clone());
            let reply = match timing {
                Timing::Before => None,
                Timing::BeforeReply => reply.await.map(|_| None).with_context(failed)?,
                Timing::InFlight(after) => {
                    let kill = async {
                        // Tokio's own sleep is too coarse to land within a request.
                        tokio::task::spawn_blocking(move || std::thread::sleep(after)).await?;
                        self.server.kill().await
                    };
                    let (reply, killed) = tokio::join!(reply, kill);
                    killed?;
                    match reply {
                        Err(error) if error.is_retryable() => None,
                        reply => Some(reply.with_context(failed)?),
                    }
                }
            };
            self.kill_and_restart().await?;
            match reply {
                Some(reply) => return Ok(reply),
                None => self.repeated_requests += u64::from(!matches!(timing, Timing::Before)),
            }
        }
        send(self.server.client.clone()).await.with_context(failed)
    }

    /// Carries out the kills that found no request to fall on.
    pub async fn use_up_kills(&mut self) -> Result<()> {
        while self.kills.pop().is_some() {
            self.kill_and_restart().await?;
        }
        Ok(())
    }

    fn take_kill(&mut self, request: Request) -> Option<Timing> {
        let step = self.round?;
        let due =
            self.kills.iter().position(|kill| kill.step <= step && kill.request == request)?;
        self.round = None;
        Some(self.kills.swap_remove(due).timing)
    }

    async fn kill_and_restart(&mut self) -> Result<()> {
        self.server.kill().await?;
        self.killed += 1;
        self.server.restart().await
    }
}
