//! beanstalkd, with a tube per topic. A batch is a run of pipelined commands.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use laterq_loadgen::{Connection, Key, LEASE_MS, Outgoing, Queue};
use laterq_services::{Launch, accepts, free_port, tools};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::brokers::{AckRouted, AckRouter, delay_ms, dial, keyed_body, split_keyed_body};
use super::{Peer, Started};

const OVERHEAD_BYTES: u64 = 250;

pub struct BeanstalkdPeer;

pub struct BeanstalkdQueue {
    port: u16,
    job_ids: JobIds,
    router: AckRouter<BeanstalkdConnection>,
}

pub struct BeanstalkdConnection {
    stream: BufReader<TcpStream>,
    job_ids: JobIds,
    /// How many jobs to ask for next: each needs a command, whether or not it is there.
    appetite: usize,
}

/// beanstalkd has no keys, so its users keep such a table themselves.
type JobIds = Rc<RefCell<HashMap<Vec<u8>, String>>>;

impl Peer for BeanstalkdPeer {
    type Queue = BeanstalkdQueue;

    fn version(&self) -> Result<String> {
        let name = tools::output(Command::new(program()?).arg("-v"))?;
        Ok(format!("{}: a binlog with `-f0`, pipelined commands, delays in seconds", name.trim()))
    }

    fn start(&self) -> Result<Started<BeanstalkdQueue>> {
        let (port, mut command) = (free_port(), Command::new(program()?));
        command.args(["-l", "127.0.0.1", "-p", &port.to_string(), "-b", ".", "-f0"]);
        let daemon = Launch::new("beanstalkd")?.start(command, move || accepts(port))?;
        let queue = BeanstalkdQueue { port, job_ids: JobIds::default(), router: AckRouter::new() };
        Ok(Started { queue, port, parts: vec![Box::new(daemon)], postgres_url: None })
    }

    fn memory_per_message(&self, body_bytes: u64) -> u64 {
        body_bytes + OVERHEAD_BYTES
    }
}

impl BeanstalkdQueue {
    async fn open(&self, tube: &str) -> Result<BeanstalkdConnection> {
        let (stream, job_ids) = (BufReader::new(dial(self.port).await?), self.job_ids.clone());
        let mut connection = BeanstalkdConnection { stream, job_ids, appetite: 1 };
        connection.send(format!("use {tube}\r\nwatch {tube}\r\nignore default\r\n")).await?;
        for word in ["USING", "WATCHING", "WATCHING"] {
            after(word, &connection.line().await?)?;
        }
        Ok(connection)
    }
}

impl Queue for BeanstalkdQueue {
    type Connection = AckRouted<BeanstalkdConnection>;

    async fn create(&self, topic: &str) -> Result<()> {
        self.open(topic).await.map(drop)
    }

    async fn connect(&self, topic: &str) -> Result<Self::Connection> {
        Ok(self.router.route(self.open(topic).await?))
    }

    async fn scheduled(&self, topic: &str) -> Result<u64> {
        let mut connection = self.open(topic).await?;
        connection.send(format!("stats-tube {topic}\r\n")).await?;
        let line = connection.line().await?;
        let stats = String::from_utf8(connection.data(after("OK", &line)?).await?)?;
        let count = stats.lines().find_map(|line| line.strip_prefix("current-jobs-delayed: "));
        Ok(count.context("the tube has no count of delayed jobs")?.parse()?)
    }

    /// A tube cannot be deleted, only each of its jobs.
    async fn delete(&self, topic: &str) -> Result<()> {
        let mut connection = self.open(topic).await?;
        let ids: Vec<_> = self.job_ids.take().into_values().collect();
        for ids in ids.chunks(1000) {
            connection.delete(ids).await?;
        }
        Ok(())
    }

    fn delay_step_ms(&self) -> i64 {
        1000
    }
}

impl Connection for BeanstalkdConnection {
    async fn publish(&mut self, batch: &[Outgoing<'_>]) -> Result<()> {
        let mut commands = Vec::new();
        for message in batch {
            let (delay, job) = (delay_ms(message).div_ceil(1000), keyed_body(message));
            write!(commands, "put 0 {delay} {} {}\r\n", LEASE_MS / 1000, job.len())?;
            commands.extend(job.iter().chain(b"\r\n"));
        }
        self.send(commands).await?;
        for message in batch {
            let id = after("INSERTED", &self.line().await?)?.to_owned();
            self.job_ids.borrow_mut().insert(message.key.as_bytes().into(), id);
        }
        Ok(())
    }

    async fn cancel(&mut self, keys: &[Key]) -> Result<u64> {
        let take_id = |key: &Key| self.job_ids.borrow_mut().remove(key.as_bytes());
        let ids: Vec<_> = keys.iter().filter_map(take_id).collect();
        self.delete(&ids).await
    }

    async fn receive(
        &mut self,
        max: usize,
        wait: Duration,
        mut each: impl FnMut(&[u8], &[u8], &[u8]),
    ) -> Result<()> {
        let (asked, mut found) = (self.appetite.min(max), 0);
        let first = format!("reserve-with-timeout {}\r\n", wait.as_millis().div_ceil(1000));
        self.send(first + &"reserve-with-timeout 0\r\n".repeat(asked - 1)).await?;
        let mut jobs = Vec::new();
        for _ in 0..asked {
            let line = self.line().await?;
            if line != "TIMED_OUT" {
                let (id, size) = after("RESERVED", &line)?.split_once(' ').context("no size")?;
                jobs.push((id.to_owned(), self.data(size).await?));
                found += 1;
            }
        }
        self.appetite = (2 * found).max(1);
        for (id, job) in jobs {
            let (key, body) = split_keyed_body(&job)?;
            each(key, body, id.as_bytes());
        }
        Ok(())
    }

    async fn ack(&mut self, receipts: &[&[u8]]) -> Result<u64> {
        self.delete(receipts).await
    }
}

impl BeanstalkdConnection {
    async fn delete(&mut self, ids: &[impl AsRef<[u8]>]) -> Result<u64> {
        let commands = ids.iter().flat_map(|id| [b"delete ", id.as_ref(), b"\r\n"].concat());
        self.send(commands.collect::<Vec<_>>()).await?;
        let mut deleted = 0;
        for _ in ids {
            deleted += u64::from(self.line().await? == "DELETED");
        }
        Ok(deleted)
    }

    async fn send(&mut self, commands: impl AsRef<[u8]>) -> Result<()> {
        Ok(self.stream.write_all(commands.as_ref()).await?)
    }

    async fn line(&mut self) -> Result<String> {
        let mut line = String::new();
        ensure!(self.stream.read_line(&mut line).await? > 0, "beanstalkd closed the connection");
        line.truncate(line.trim_end().len());
        Ok(line)
    }

    async fn data(&mut self, size: &str) -> Result<Vec<u8>> {
        let mut data = vec![0; size.parse()?];
        self.stream.read_exact(&mut data).await?;
        self.line().await?;
        Ok(data)
    }
}

fn program() -> Result<PathBuf> {
    Ok(tools::debian_unpacked("beanstalkd")?.join("usr/bin/beanstalkd"))
}

/// The rest of a reply that must begin with `word`.
fn after<'a>(word: &str, line: &'a str) -> Result<&'a str> {
    line.strip_prefix(word).map(str::trim).with_context(|| format!("beanstalkd answered {line}"))
}
