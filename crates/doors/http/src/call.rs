//! A request as its route reads it.

use std::borrow::Cow;

use laterq_core::{Error, ErrorKind, Result, check_name, excerpt};
use laterq_engine::{Caller, Engine};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::connection::Seat;
use crate::json;
use crate::trace::Trace;

/// The longest route has six; the last takes whatever follows, and so matches none.
const MAX_SEGMENTS: usize = 7;

/// Each way of reading the input refuses what it does not read, so a route takes exactly one.
pub(crate) struct Call<'a> {
    pub engine: &'a Engine,
    pub caller: &'a Caller,
    pub trace: Option<Box<Trace>>,
    seat: Seat,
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
    pub fn new(engine: &'a Engine, target: &'a str, seat: Seat) -> Self {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let (caller, segments) = (Caller::STRANGER, [""; MAX_SEGMENTS]);
        let mut call = Self {
            engine,
            caller,
            trace: None,
            seat,
            path,
            query,
            segments,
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

    pub fn require_regular_seat(&self) -> Result<()> {
        if self.seat == Seat::Regular {
            return Ok(());
        }
        let most = self.engine.capacity().connections;
        let detail =
            format!("connection: {most} others are open; try again, or raise max_connections");
        Err(Error::new(ErrorKind::Overloaded, detail))
    }

    pub fn path(&self) -> &str {
        self.path
    }

    pub fn segments(&self) -> &[&'a str] {
        &self.segments[..self.segment_count]
    }

    /// From `/v1/topics/{topic}`.
    pub fn topic(&self) -> Result<Cow<'a, str>> {
        self.name("topic", 2)
    }

    /// From `/v1/topics/{topic}/groups/{group}`.
    pub fn group(&self) -> Result<(Cow<'a, str>, Cow<'a, str>)> {
        Ok((self.topic()?, self.name("group", 4)?))
    }

    /// From `/v1/topics/{topic}/schedules/{name}`.
    pub fn schedule(&self) -> Result<(Cow<'a, str>, Cow<'a, str>)> {
        Ok((self.topic()?, self.name("schedule", 4)?))
    }

    /// From `/v1/topics/{topic}/messages/{id}`.
    pub fn message(&self) -> Result<(Cow<'a, str>, Cow<'a, str>)> {
        Ok((self.topic()?, self.segment(4)))
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        self.settings(&[])
    }

    /// The body of a PUT, without the `read_only` fields of its GET.
    pub fn settings<T: DeserializeOwned>(&self, read_only: &'static [&'static str]) -> Result<T> {
        self.no_query()?;
        json::object(self.text()?.unwrap_or("{}"), read_only)
    }

    pub fn one_or_many<T: DeserializeOwned>(&self) -> Result<OneOrMany<T>> {
        self.no_query()?;
        let text = self.text()?.ok_or_else(|| {
            Error::invalid(
                "request: is empty; send a message, such as {\"body\": \"hi\", \"delay\": \"5s\"}",
            )
        })?;
        match text.trim_ascii_start().starts_with('[') {
            true => json::objects(text, self.engine.limits().array_entries).map(OneOrMany::Many),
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

    fn name(&self, field: &str, index: usize) -> Result<Cow<'a, str>> {
        let name = self.segment(index);
        check_name(field, &name).map(|()| name)
    }

    fn segment(&self, index: usize) -> Cow<'a, str> {
        percent_encoding::percent_decode_str(self.segments[index]).decode_utf8_lossy()
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Nothing {}
