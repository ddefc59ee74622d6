//! The broker's own Java client, in a JVM that takes its orders from `java/Driver.java`.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;

use data_encoding::BASE64;
use laterq_core::Millis;
use laterq_relay::header;
use laterq_services::{JavaProgram, tools};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::sync::{Mutex, mpsc, watch};
use tokio::time::timeout;

use crate::{Fixture, PATIENCE};

type Inboxes = Arc<parking_lot::Mutex<HashMap<String, mpsc::UnboundedSender<Received>>>>;

pub struct Client {
    /// An order, and the signal that it is done.
    orders: Mutex<(ChildStdin, mpsc::UnboundedReceiver<()>)>,
    inboxes: Inboxes,
    /// Where it last waited, or why it has ended.
    state: watch::Receiver<String>,
    _jvm: Child,
}

impl Client {
    pub async fn start<F: Fixture>(url: &str) -> Self {
        let program = tokio::task::spawn_blocking(compile::<F>).await.unwrap().unwrap();
        let mut java = Command::from(program.command(F::JAVA_MAIN));
        java.arg(url).stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        let mut jvm = java.spawn().unwrap();
        let (inboxes, (done, dones)) = (Inboxes::default(), mpsc::unbounded_channel());
        let (report, state) = watch::channel(String::new());
        tokio::spawn(read_lines(jvm.stdout.take().unwrap(), inboxes.clone(), done, report));
        Self { orders: Mutex::new((jvm.stdin.take().unwrap(), dones)), inboxes, state, _jvm: jvm }
    }

    pub async fn create_intake(&self, name: &str, dead_letter: &str) {
        self.order(&["intake", name, dead_letter]).await;
    }

    pub async fn create_target(&self, name: &str) -> Inbox {
        self.order(&["target", name]).await;
        self.listen(name).await
    }

    pub async fn listen(&self, name: &str) -> Inbox {
        let (sender, arrivals) = mpsc::unbounded_channel();
        self.inboxes.lock().insert(name.to_owned(), sender);
        self.order(&["listen", name]).await;
        Inbox { name: name.to_owned(), arrivals, ids: HashSet::new(), repeats: 0 }
    }

    /// Returns once the broker has confirmed them all.
    pub async fn send(&self, intake: &str, letters: impl IntoIterator<Item = Letter>) {
        let letters: Vec<_> = letters.into_iter().map(|letter| letter.to_word()).collect();
        self.order(&["send", intake, &letters.join("\t")]).await;
    }

    /// After the broker has restarted. The inboxes go on.
    pub async fn reconnect(&self) {
        self.order(&["reconnect"]).await;
    }

    async fn order(&self, words: &[&str]) {
        let (input, dones) = &mut *self.orders.lock().await;
        input.write_all((words.join("\t") + "\n").as_bytes()).await.unwrap();
        let done = timeout(PATIENCE, dones.recv()).await;
        let (order, state) = (words[..words.len().min(2)].join(" "), self.state.borrow());
        assert_eq!(done, Ok(Some(())), "the Java client failed at `{order}`: {}", *state);
    }
}

/// A message to send.
#[derive(Debug, Clone)]
pub struct Letter {
    body: Vec<u8>,
    headers: Vec<[String; 2]>,
    delay_ms: Option<i64>,
}

impl Letter {
    pub fn new(body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), headers: Vec::new(), delay_ms: None }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push([name.to_owned(), value.to_owned()]);
        self
    }

    /// In the broker's own spelling.
    pub fn delay_ms(self, delay_ms: i64) -> Self {
        Self { delay_ms: Some(delay_ms), ..self }
    }

    fn to_word(&self) -> String {
        let delay = self.delay_ms.map(|delay_ms| delay_ms.to_string()).unwrap_or_default();
        let headers = self.headers.iter().flatten().map(|text| BASE64.encode(text.as_bytes()));
        [delay, BASE64.encode(&self.body)].into_iter().chain(headers).collect::<Vec<_>>().join(",")
    }
}

#[derive(Debug, Clone)]
pub struct Received {
    pub at: Millis,
    pub body: Vec<u8>,
    pub headers: BTreeMap<String, String>,
}

impl Received {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    fn from_word(word: &str) -> Self {
        let (at, rest) = word.split_once(',').unwrap();
        let parts: Vec<_> =
            rest.split(',').map(|it| BASE64.decode(it.as_bytes()).unwrap()).collect();
        let text = |bytes: &Vec<u8>| String::from_utf8_lossy(bytes).into_owned();
        let headers = parts[1..].chunks(2).map(|pair| (text(&pair[0]), text(&pair[1]))).collect();
        Self { at: at.parse().unwrap(), body: parts[0].clone(), headers }
    }
}

/// What arrives at one place.
pub struct Inbox {
    name: String,
    arrivals: mpsc::UnboundedReceiver<Received>,
    ids: HashSet<String>,
    /// Deliveries of a `laterq_id` that had arrived before, which are passed over.
    pub repeats: usize,
}

impl Inbox {
    pub async fn take(&mut self) -> Received {
        self.try_take().await.unwrap_or_else(|| panic!("nothing arrived at {}", self.name))
    }

    /// `None` if the patience runs out.
    pub(crate) async fn try_take(&mut self) -> Option<Received> {
        loop {
            let arrived = timeout(PATIENCE, self.arrivals.recv()).await.ok().flatten()?;
            let id = arrived.headers.get(header::ID);
            let is_refusal = arrived.headers.contains_key(header::ERROR);
            if is_refusal || id.is_none_or(|id| self.ids.insert(id.clone())) {
                return Some(arrived);
            }
            self.repeats += 1;
        }
    }

    /// The next `count`, by body.
    pub async fn take_all(&mut self, count: usize) -> BTreeMap<String, Received> {
        let mut all = BTreeMap::new();
        for _ in 0..count {
            let arrived = self.take().await;
            assert!(!all.contains_key(&arrived.text()), "stored twice: {}", arrived.text());
            all.insert(arrived.text(), arrived);
        }
        all
    }
}

fn compile<F: Fixture>() -> anyhow::Result<JavaProgram> {
    let sources = tempfile::tempdir()?;
    for folder in [concat!(env!("CARGO_MANIFEST_DIR"), "/java"), F::JAVA_SOURCES] {
        for file in Path::new(folder).read_dir()? {
            let file = file?;
            std::fs::copy(file.path(), sources.path().join(file.file_name()))?;
        }
    }
    tools::java_program(F::JAVA_MAIN, sources.path(), F::JAVA_ARTIFACTS)
}

async fn read_lines(
    output: ChildStdout,
    inboxes: Inboxes,
    done: mpsc::UnboundedSender<()>,
    report: watch::Sender<String>,
) {
    let mut lines = BufReader::new(output).lines();
    while let Ok(Some(line)) = lines.next_line().await {
        match line.split('\t').collect::<Vec<_>>()[..] {
            ["done"] => _ = done.send(()),
            ["state", state] => _ = report.send(state.to_owned()),
            ["got", name, word] => _ = inboxes.lock()[name].send(Received::from_word(word)),
            _ => eprintln!("{line}"),
        }
    }
    inboxes.lock().clear();
}
