//! Reading the TOML file into the bodies of PUTs. No refusal quotes a line, which may hold a secret.

use std::fmt;

use laterq_api::{GroupSettings, ScheduleSettings, TopicSettings};
use laterq_core::excerpt;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use toml::{Table, Value};

/// One topic, group or schedule of the file.
pub struct Entry {
    pub topic: String,
    pub settings: Settings,
}

pub enum Settings {
    /// `None` for a topic whose table has no settings of its own.
    Topic(Option<TopicSettings>),
    Group(String, Box<GroupSettings>),
    Schedule(String, Box<ScheduleSettings>),
}

/// Gives each topic before its groups and schedules, and what is wrong with the other entries.
pub fn read(text: &str) -> (Vec<Entry>, Vec<String>) {
    let mut reader = Reader::default();
    match text.parse::<Table>() {
        Ok(file) => reader.file(file),
        Err(error) => {
            let before = &text.as_bytes()[..error.span().map_or(0, |it| it.start.min(text.len()))];
            let line = 1 + before.iter().filter(|&&byte| byte == b'\n').count();
            reader.problems.push(format!("line {line}: {}", error.message().trim()));
        }
    }
    (reader.entries, reader.problems)
}

#[derive(Default)]
struct Reader {
    entries: Vec<Entry>,
    problems: Vec<String>,
}

impl Reader {
    fn file(&mut self, mut file: Table) {
        let topics = self.tables("topics", file.remove("topics"));
        for name in file.keys() {
            self.problems.push(format!("{} is not known; begin with [topics.NAME]", excerpt(name)));
        }
        for (topic, mut table) in topics {
            let [groups, schedules] = ["groups", "schedules"]
                .map(|kind| self.tables(&format!("topics.{topic}.{kind}"), table.remove(kind)));
            let is_bare = table.is_empty();
            self.entry(&topic, table, |it| Settings::Topic(it.filter(|_| !is_bare)));
            for (name, table) in groups {
                self.entry(&topic, table, |it| Settings::Group(name, it.unwrap_or_default()));
            }
            for (name, table) in schedules {
                self.entry(&topic, table, |it| Settings::Schedule(name, it.unwrap_or_default()));
            }
        }
    }

    /// The tables in a table, by name.
    fn tables(&mut self, path: &str, value: Option<Value>) -> Vec<(String, Table)> {
        let mut found = Vec::new();
        match value {
            None => {}
            Some(Value::Table(named)) => {
                for (name, value) in named {
                    match value {
                        Value::Table(table) => found.push((name, table)),
                        _ => {
                            self.problems.push(format!("{path}.{name}: write it as [{path}.NAME]"))
                        }
                    }
                }
            }
            Some(_) => self.problems.push(format!("{path}: write each as [{path}.NAME]")),
        }
        found
    }

    /// `settings` gets `None` if the table cannot be read, so that the problem can name its entry.
    fn entry<T: DeserializeOwned>(
        &mut self,
        topic: &str,
        table: Table,
        settings: impl FnOnce(Option<T>) -> Settings,
    ) {
        let (request, problem) = match request(table) {
            Ok(request) => (Some(request), None),
            Err(problem) => (None, Some(problem)),
        };
        let entry = Entry { topic: topic.to_owned(), settings: settings(request) };
        match problem {
            Some(problem) => self.problems.push(format!("{entry}: {problem}")),
            None => self.entries.push(entry),
        }
    }
}

/// Through JSON text, which is the only form that a message's body is read from.
fn request<T: DeserializeOwned>(table: Table) -> Result<T, String> {
    let text = json(Value::Table(table))?.to_string();
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(&text)).map_err(
        |error| {
            let (path, cause) = (error.path().to_string(), error.inner().to_string());
            let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
            format!("{path}: {cause}")
        },
    )
}

fn json(value: Value) -> Result<Json, String> {
    Ok(match value {
        Value::String(text) => text.into(),
        Value::Integer(number) => number.into(),
        Value::Float(number) if number.is_finite() => number.into(),
        // As null, it would pass for a setting that is left out.
        Value::Float(number) => return Err(format!("{number} is no number that JSON has")),
        Value::Boolean(is_set) => is_set.into(),
        Value::Datetime(time) => time.to_string().into(),
        Value::Array(values) => {
            Json::Array(values.into_iter().map(json).collect::<Result<_, _>>()?)
        }
        Value::Table(table) => {
            let fields = table.into_iter().map(|(name, value)| Ok((name, json(value)?)));
            Json::Object(fields.collect::<Result<_, String>>()?)
        }
    })
}

impl Entry {
    pub fn kind_and_name(&self) -> (&'static str, &str) {
        match &self.settings {
            Settings::Topic(_) => ("topic", &self.topic),
            Settings::Group(name, _) => ("group", name),
            Settings::Schedule(name, _) => ("schedule", name),
        }
    }
}

/// `topic orders`, `group orders/closer`.
impl fmt::Display for Entry {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind_and_name() {
            ("topic", name) => write!(formatter, "topic {name}"),
            (kind, name) => write!(formatter, "{kind} {}/{name}", self.topic),
        }
    }
}
