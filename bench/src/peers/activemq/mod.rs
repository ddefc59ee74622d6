//! ActiveMQ Classic's scheduler, over STOMP.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bytes::BytesMut;
use futures_util::FutureExt;
use laterq_activemq::stomp::{self, Command, Decoder, Frame};
use laterq_loadgen::{Connection, Key, Outgoing, Queue};
use laterq_services::activemq::ARTIFACTS;
use laterq_services::{JavaProgram, Launch, accepts, free_port, tools};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::brokers::{self, AckRouted, AckRouter, SHORTEST_WAIT, dial};
use super::{Peer, Started};

const READ_BYTES: usize = 64 << 10;
const MEMORY_BYTES_PER_MESSAGE: u64 = 2000;

pub struct ActiveMqPeer;

pub struct ActiveMqQueue {
    port: u16,
    control_port: u16,
    router: AckRouter<ActiveMqConnection>,
}

pub struct ActiveMqConnection {
    stream: TcpStream,
    destination: String,
    output: BytesMut,
    input: BytesMut,
    decoder: Decoder,
    is_subscribed: bool,
    arrived: VecDeque<Frame>,
}

impl Peer for ActiveMqPeer {
    type Queue = ActiveMqQueue;

    fn version(&self) -> Result<String> {
        program()?;
        let version = brokers::artifact_version(ARTIFACTS[0]);
        Ok(format!("ActiveMQ {version}: its scheduler on KahaDB, persistent messages, STOMP"))
    }

    fn start(&self) -> Result<Started<ActiveMqQueue>> {
        let (port, control_port, mut java) = (free_port(), free_port(), brokers::java());
        java.args(["-Xmx4g", "-cp", &program()?.class_path, "Scheduler"]);
        java.args([port, control_port].map(|port| port.to_string()));
        let daemon = Launch::new("activemq")?.start(java, move || accepts(control_port))?;
        let queue = ActiveMqQueue { port, control_port, router: AckRouter::new() };
        Ok(Started { queue, port, parts: vec![Box::new(daemon)], postgres_url: None })
    }

    fn memory_per_message(&self, _body_bytes: u64) -> u64 {
        MEMORY_BYTES_PER_MESSAGE
    }
}

impl ActiveMqQueue {
    /// The scheduler knows no topics, but a run uses one at a time.
    async fn control(&self, letter: u8) -> Result<u64> {
        let (mut stream, mut jobs) = (dial(self.control_port).await?, String::new());
        stream.write_u8(letter).await?;
        stream.read_to_string(&mut jobs).await?;
        jobs.parse().context("the broker did not count its jobs")
    }
}

impl Queue for ActiveMqQueue {
    type Connection = AckRouted<ActiveMqConnection>;

    /// A queue is made on first use, so this only finds out that the broker serves.
    async fn create(&self, topic: &str) -> Result<()> {
        self.connect(topic).await.map(drop)
    }

    async fn connect(&self, topic: &str) -> Result<Self::Connection> {
        let mut connection = ActiveMqConnection {
            stream: dial(self.port).await?,
            destination: format!("/queue/{topic}"),
            output: BytesMut::new(),
            input: BytesMut::new(),
            decoder: Decoder::new(READ_BYTES),
            is_subscribed: false,
            arrived: VecDeque::new(),
        };
        stomp::write(&mut connection.output, "CONNECT", [("accept-version", "1.2")], b"");
        connection.exchange(1).await?;
        Ok(self.router.route(connection))
    }

    async fn scheduled(&self, _topic: &str) -> Result<u64> {
        brokers::settled(async || self.control(b'c').await).await
    }

    async fn delete(&self, _topic: &str) -> Result<()> {
        self.control(b'r').await.map(drop)
    }
}

impl Connection for ActiveMqConnection {
    async fn publish(&mut self, batch: &[Outgoing<'_>]) -> Result<()> {
        for message in batch {
            let (delay, length) = (brokers::delay_ms(message), message.body.len());
            let headers = [
                ("destination", self.destination.as_str()),
                ("persistent", "true"),
                ("key", str::from_utf8(message.key.as_bytes())?),
                ("AMQ_SCHEDULED_DELAY", &delay.to_string()),
                ("content-length", &length.to_string()),
                ("receipt", "sent"),
            ];
            stomp::write(&mut self.output, "SEND", headers, message.body);
        }
        self.exchange(batch.len()).await
    }

    async fn cancel(&mut self, _keys: &[Key]) -> Result<u64> {
        bail!("ActiveMQ cannot cancel by key")
    }

    async fn receive(
        &mut self,
        max: usize,
        wait: Duration,
        mut each: impl FnMut(&[u8], &[u8], &[u8]),
    ) -> Result<()> {
        if !std::mem::replace(&mut self.is_subscribed, true) {
            let headers = [
                ("id", "bench"),
                ("destination", self.destination.as_str()),
                ("ack", "client"),
                ("activemq.prefetchSize", "1000"),
                ("receipt", "subscribed"),
            ];
            stomp::write(&mut self.output, "SUBSCRIBE", headers, b"");
            self.exchange(1).await?;
        }
        if self.arrived.is_empty() {
            let first = tokio::time::timeout(wait.max(SHORTEST_WAIT), self.read()).await;
            self.arrived.extend(first.ok().transpose()?);
        }
        while self.arrived.len() < max
            && let Some(frame) = self.read().now_or_never()
        {
            self.arrived.push_back(frame?);
        }
        for frame in self.arrived.drain(..max.min(self.arrived.len())) {
            let header = |name| frame.header(name).with_context(|| format!("no {name} header"));
            each(header("key")?.as_bytes(), &frame.body, header("ack")?.as_bytes());
        }
        Ok(())
    }

    /// One ack covers all before it, and in a transaction they share a sync.
    async fn ack(&mut self, receipts: &[&[u8]]) -> Result<u64> {
        let Some(last) = receipts.last() else { return Ok(0) };
        let transaction = ("transaction", "acks");
        stomp::write(&mut self.output, "BEGIN", [transaction], b"");
        stomp::write(&mut self.output, "ACK", [("id", str::from_utf8(last)?), transaction], b"");
        stomp::write(&mut self.output, "COMMIT", [transaction, ("receipt", "acked")], b"");
        self.exchange(1).await?;
        Ok(receipts.len() as u64)
    }
}

impl ActiveMqConnection {
    /// Sends what is written, and waits for that many answers. Messages may arrive between them.
    async fn exchange(&mut self, mut answers: usize) -> Result<()> {
        self.stream.write_all_buf(&mut self.output).await?;
        while answers > 0 {
            match self.read().await? {
                frame if frame.command == Command::Message => self.arrived.push_back(frame),
                _ => answers -= 1,
            }
        }
        Ok(())
    }

    /// Cancel-safe.
    async fn read(&mut self) -> Result<Frame> {
        loop {
            if let Some(frame) = self.decoder.decode(&mut self.input)? {
                ensure!(frame.command != Command::Error, "ActiveMQ says: {}", frame.complaint());
                return Ok(frame);
            }
            self.input.reserve(READ_BYTES);
            let read = self.stream.read_buf(&mut self.input).await?;
            ensure!(read > 0, "ActiveMQ closed the connection");
        }
    }
}

fn program() -> Result<JavaProgram> {
    tools::java_program("activemq-scheduler", &brokers::folder_of("activemq"), &ARTIFACTS)
}
