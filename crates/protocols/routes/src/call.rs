//! A request as its route reads it.

use std::borrow::Cow;

use laterq_api::Publish;
use laterq_core::{
    DEFAULT_PAGE, Error, ErrorKind, Limits, Millis, PageRequest, Result, excerpt, parse_duration,
    parse_time,
};
use laterq_engine::{Caller, Condition, Engine, Group, Topic};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::trace::Trace;
use crate::{edit, json};

/// The longest route has six; the last takes whatever follows, and so matches none.
const MAX_SEGMENTS: usize = 7;

/// Each way of reading the input refuses what it does not read, so a route takes exactly one.
pub struct Call<'a> {
    pub engine: &'a Engine,
    pub caller: &'a Caller,
    pub trace: Option<Box<Trace>>,
    /// From `If-Match` and `If-None-Match`.
    pub condition: Condition,
    /// Its connection is beyond the bound, so it gets only what ends an overload.
    pub is_on_spare_connection: bool,
    path: &'a str,
    query: &'a str,
    segments: [&'a str; MAX_SEGMENTS],
    segment_count: usize,
    body: &'a [u8],
}

/// What a publish holds.
pub(crate) enum OneOrMany<T> {
    One(T),
    Many(Vec<T>),
}

impl<'a> Call<'a> {
    /// From a stranger, with no body.
    pub fn new(engine: &'a Engine, path: &'a str, query: &'a str) -> Self {
        let mut call = Self {
            engine,
            caller: Caller::STRANGER,
            trace: None,
            condition: Condition::Always,
            is_on_spare_connection: false,
            path,
            query,
            segments: [""; MAX_SEGMENTS],
            segment_count: 0,
            body: &[],
        };
        for segment in path.splitn(MAX_SEGMENTS + 1, '/').skip(1) {
            call.segments[call.segment_count] = segment;
            call.segment_count += 1;
        }
        call
    }

    pub fn with_body(self, body: &'a [u8]) -> Self {
        Self { body, ..self }
    }

    pub fn require_regular_connection(&self) -> Result<()> {
        if !self.is_on_spare_connection {
            return Ok(());
        }
        let most = self.engine.capacity().connections;
        let detail = format!(
            "connection: too many others are open (at most {most}); try again, or raise max_connections and max_memory"
        );
        Err(Error::new(ErrorKind::Overloaded, detail))
    }

    pub fn path(&self) -> &str {
        self.path
    }

    pub fn segments(&self) -> &[&'a str] {
        &self.segments[..self.segment_count]
    }

    /// From `/v1/topics/{topic}`.
    pub(crate) fn topic(&self) -> Result<Topic<'a>> {
        self.engine.topic(self.caller, self.segment(2))
    }

    /// From `/v1/topics/{topic}/groups/{group}`.
    pub(crate) fn group(&self) -> Result<Group<'a>> {
        self.topic()?.group(self.name_in_topic())
    }

    /// The name of a group or a schedule, or the id of a message.
    pub(crate) fn name_in_topic(&self) -> Cow<'a, str> {
        self.segment(4)
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        self.settings(&[])
    }

    /// A first line of JSON, and the bytes that follow it.
    pub(crate) fn json_line<T: DeserializeOwned>(&self) -> Result<(T, &'a [u8])> {
        self.no_query()?;
        let mut parts = self.body.splitn(2, |&byte| byte == b'\n');
        let line = String::from_utf8_lossy(parts.next().unwrap_or_default());
        Ok((json::object(&line, &[])?, parts.next().unwrap_or_default()))
    }

    /// The body of a PUT, without the `read_only` fields of its GET.
    pub fn settings<T: DeserializeOwned>(&self, read_only: &'static [&'static str]) -> Result<T> {
        self.no_query()?;
        json::object(self.text()?.unwrap_or("{}"), read_only)
    }

    /// The `present` settings under the body of a PATCH. A PATCH creates nothing.
    pub fn patched<T: Serialize + DeserializeOwned>(
        &self,
        present: Option<T>,
        read_only: &'static [&'static str],
        missing: impl FnOnce() -> Error,
    ) -> Result<T> {
        self.no_query()?;
        let patch = self.text()?.unwrap_or("{}");
        match present {
            Some(present) => edit::patched(&present, patch, read_only),
            None => edit::check_names::<T>(patch, read_only).and(Err(missing())),
        }
    }

    pub(crate) fn messages(&self) -> Result<OneOrMany<Publish>> {
        self.no_query()?;
        let text = self.text()?.ok_or_else(|| {
            Error::invalid(
                "request: is empty; send a message, such as {\"body\": \"hi\", \"delay\": \"5s\"}",
            )
        })?;
        match text.trim_ascii_start().starts_with('[') {
            true => {
                let Limits { array_entries, headers, .. } = *self.engine.limits();
                let is_refused = |all: &[Publish]| {
                    all.len() > array_entries
                        || all.last().is_some_and(|it| it.headers.len() > headers)
                };
                json::objects(text, &is_refused).map(OneOrMany::Many)
            }
            false => json::object(text, &[]).map(OneOrMany::One),
        }
    }

    pub fn query<T: DeserializeOwned>(&self) -> Result<T> {
        json::object::<Nothing>(self.text()?.unwrap_or("{}"), &[])?;
        serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(self.parameters()))
            .map_err(|error| json::refusal("query", error.path(), error.inner()))
    }

    pub fn no_input(&self) -> Result<()> {
        self.json().map(|Nothing {}| ())
    }

    fn no_query(&self) -> Result<()> {
        let Some((name, _)) = self.parameters().next() else { return Ok(()) };
        Err(Error::invalid(format!(
            "query: {} is not known; this route takes no parameters in its URL",
            excerpt(&name)
        )))
    }

    fn parameters(&self) -> form_urlencoded::Parse<'a> {
        form_urlencoded::parse(self.query.as_bytes())
    }

    /// `None` for a blank body.
    fn text(&self) -> Result<Option<&'a str>> {
        let text = str::from_utf8(self.body)
            .map_err(|cause| Error::invalid(format!("request: {cause}; send JSON in UTF-8")))?;
        Ok(Some(text).filter(|text| !text.trim_ascii_start().is_empty()))
    }

    fn segment(&self, index: usize) -> Cow<'a, str> {
        percent_encoding::percent_decode_str(self.segments[index]).decode_utf8_lossy()
    }
}

pub(crate) fn duration(field: &str, text: Option<String>) -> Result<Option<i64>> {
    text.map(|text| parse_duration(field, &text)).transpose()
}

pub(crate) fn time(field: &str, text: Option<String>) -> Result<Option<Millis>> {
    text.map(|text| parse_time(field, &text, None)).transpose()
}

pub(crate) fn time_in_url(field: &str, text: Option<String>) -> Result<Option<Millis>> {
    let has_space = text.as_ref().is_some_and(|text| text.contains(' '));
    time(field, text).map_err(|error| match has_space {
        true => Error::invalid(format!("{error}; in a URL, write + as %2B")),
        false => error,
    })
}

pub(crate) fn page(limit: Option<usize>, cursor: Option<String>) -> PageRequest {
    let cursor = cursor.filter(|cursor| !cursor.is_empty());
    PageRequest { cursor, ..PageRequest::first(limit.unwrap_or(DEFAULT_PAGE)) }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Nothing {}
