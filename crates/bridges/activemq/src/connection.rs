//! A logged-in STOMP connection, with heart-beats both ways.

use std::io;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use laterq_relay::Outage;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_rustls::rustls::pki_types::ServerName;

use crate::options::Setup;
use crate::stomp::{self, Command, Decoder, Frame};
use crate::text::Spelling;

/// ActiveMQ allows no grace, so the bridge promises a beat every 10 s, and sends one every 2. The
/// broker takes the intake from a frozen reader after one or two of those periods.
const HEART_BEAT: &str = "10000,5000";
const BEAT_EVERY: Duration = Duration::from_secs(2);
const SILENCE_LIMIT: Duration = Duration::from_secs(20);
const LIMIT_PER_HOST: Duration = Duration::from_secs(8);
const READ_BYTES: usize = 64 << 10;

pub struct Connection {
    pub spelling: Spelling,
    reader: Box<dyn AsyncRead + Send + Unpin>,
    input: BytesMut,
    decoder: Decoder,
    heard_at: Instant,
    /// It holds little: each user writes only in answer to what it has read.
    output: UnboundedSender<Bytes>,
    /// Apart from the reading, so that neither waits for the other. It ends with the connection.
    _writer: JoinSet<io::Result<()>>,
}

impl Connection {
    pub async fn open(setup: &Setup) -> Result<Self, Outage> {
        Self::open_as(setup, None).await
    }

    /// Takes the first host that answers, as a standby broker does not. A broker lets one
    /// connection at a time have a `client_id`.
    pub async fn open_as(setup: &Setup, client_id: Option<&str>) -> Result<Self, Outage> {
        let mut causes = Vec::new();
        for (host, port) in &setup.address.hosts {
            let opening = Self::open_host(setup, host.trim_matches(['[', ']']), *port, client_id);
            let cause = match timeout(LIMIT_PER_HOST, opening).await {
                Ok(Ok(connection)) => return Ok(connection),
                Ok(Err(Outage(cause))) => cause,
                Err(_) => "no answer".into(),
            };
            causes.push(format!("{host}:{port}: {cause}"));
        }
        Err(Outage(causes.join("; ")))
    }

    /// Queues frames. If they cannot be written, reading fails too.
    pub fn write(&self, frames: BytesMut) {
        // An empty write would only put off the next heart-beat.
        if !frames.is_empty() {
            _ = self.output.send(frames.freeze());
        }
    }

    /// Queues one frame without a body.
    pub fn command(&self, command: &str, headers: &[(&str, &str)]) {
        let mut frame = BytesMut::new();
        stomp::write(&mut frame, command, headers.iter().copied(), &[]);
        self.write(frame);
    }

    /// Cancel-safe.
    pub async fn next(&mut self) -> Result<Frame, Outage> {
        loop {
            if let Some(frame) = self.decoder.decode(&mut self.input)? {
                return Ok(frame);
            }
            self.input.reserve(READ_BYTES);
            let reading = self.reader.read_buf(&mut self.input);
            match timeout_at(self.heard_at + SILENCE_LIMIT, reading).await {
                Ok(Ok(0)) => return Err(Outage::new("the broker has closed the connection")),
                Ok(read) => _ = read?,
                Err(_) => return Err(Outage::new("the broker has fallen silent")),
            }
            self.heard_at = Instant::now();
        }
    }

    /// The next frame, which must be of this kind.
    pub async fn expect(&mut self, command: Command) -> Result<Frame, Outage> {
        match self.next().await? {
            frame if frame.command == command => Ok(frame),
            frame => Err(unexpected(&frame)),
        }
    }

    /// Returns when the connection dies while nothing is asked. Cancel-safe.
    pub async fn lost(&mut self) -> Outage {
        self.next().await.map_or_else(|outage| outage, |frame| unexpected(&frame))
    }

    async fn open_host(
        setup: &Setup,
        host: &str,
        port: u16,
        client_id: Option<&str>,
    ) -> Result<Self, Outage> {
        let stream = TcpStream::connect((host, port)).await?;
        stream.set_nodelay(true)?;
        let mut connection = match &setup.tls {
            None => Self::over(stream, setup),
            Some(tls) => {
                let name = ServerName::try_from(host.to_owned())?;
                Self::over(tls.connect(name, stream).await?, setup)
            }
        };
        let mut headers =
            vec![("accept-version", "1.2"), ("host", host), ("heart-beat", HEART_BEAT)];
        if let Some((user, password)) = &setup.address.login {
            headers.extend([("login", user.as_str()), ("passcode", password)]);
        }
        headers.extend(client_id.map(|id| ("client-id", id)));
        connection.command("CONNECT", &headers);
        let connected = connection.expect(Command::Connected).await?;
        let server = connected.header("server").unwrap_or_default();
        connection.spelling = Spelling::of_server(server);
        // It would take a queue for a topic, and confirm messages that it drops.
        if server.contains("Artemis") {
            return Err(Outage::new("this is Artemis, and the bridge is for ActiveMQ Classic"));
        }
        Ok(connection)
    }

    fn over(stream: impl AsyncRead + AsyncWrite + Send + 'static, setup: &Setup) -> Self {
        let (reader, writer) = tokio::io::split(stream);
        let (output, queued) = unbounded_channel();
        let mut task = JoinSet::new();
        task.spawn(write_all(Box::pin(writer), queued));
        Self {
            spelling: Spelling::Utf8,
            reader: Box::new(reader),
            input: BytesMut::new(),
            decoder: Decoder::new(setup.max_frame_bytes),
            heard_at: Instant::now(),
            output,
            _writer: task,
        }
    }
}

pub fn unexpected(frame: &Frame) -> Outage {
    match frame.command {
        Command::Error => Outage(format!("the broker refuses: {}", frame.complaint())),
        command => Outage(format!("the broker has sent a {command:?} frame out of turn")),
    }
}

async fn write_all(
    mut writer: impl AsyncWrite + Unpin,
    mut queued: UnboundedReceiver<Bytes>,
) -> io::Result<()> {
    let beat = || Some(Bytes::from_static(b"\n"));
    while let Some(bytes) = timeout(BEAT_EVERY, queued.recv()).await.unwrap_or_else(|_| beat()) {
        writer.write_all(&bytes).await?;
        writer.flush().await?;
    }
    Ok(())
}
