//! One JSON request and its answer.

use std::fmt::Debug;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use laterq_core::check_name;
use reqwest::header::{CONTENT_TYPE, ETAG, HeaderMap, HeaderValue, IF_MATCH, IF_NONE_MATCH};
use reqwest::{Method, Url};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::nodes::Nodes;
use crate::reply::{header, network_error, read, refusal, unexpected, within};
use crate::{Backup, ClientBuilder, Condition, Error, Result};

pub(crate) const JSON: &str = "application/json";
const SHORTEST_TRY: Duration = Duration::from_secs(1);

/// A broker in this process, which takes the requests of the HTTP API without HTTP.
pub trait InProcess: Debug + Send + Sync {
    /// Answers one request.
    fn call<'a>(
        &'a self,
        method: &'a str,
        path: &'a str,
        query: &'a str,
        condition: Option<&'a Condition>,
        body: &'a [u8],
    ) -> Answer<'a>;
}

/// What an [`InProcess`] broker answers.
pub type Answer<'a> = Pin<Box<dyn Future<Output = Result<Reply>> + Send + 'a>>;

/// A successful answer.
#[derive(Debug)]
pub struct Reply {
    /// Its body.
    pub json: Vec<u8>,
    /// Of the settings that it shows.
    pub etag: Option<String>,
}

/// A path on a server. A bad name is kept as its error, for the first call to report.
#[derive(Debug, Clone)]
pub(crate) struct Route {
    link: Link,
    url: Result<Url, String>,
    condition: Option<Condition>,
    timeout: Duration,
}

#[derive(Debug, Clone)]
enum Link {
    Http(Arc<Nodes>),
    InProcess(Arc<dyn InProcess>),
}

impl Route {
    pub fn root(builder: ClientBuilder) -> Result<Self> {
        let (timeout, nodes) = (builder.timeout, Nodes::new(builder)?);
        let url = Ok(nodes.first().clone());
        Ok(Self { link: Link::Http(Arc::new(nodes)), url, condition: None, timeout })
    }

    pub fn in_process(broker: Arc<dyn InProcess>) -> Self {
        let url = Url::parse("laterq://in-process/").map_err(|error| error.to_string());
        Self { link: Link::InProcess(broker), url, condition: None, timeout: Duration::MAX }
    }

    pub fn url(&self) -> Result<&Url> {
        self.url.as_ref().map_err(Error::invalid)
    }

    pub fn join(&self, segment: &str) -> Self {
        let mut route = self.clone();
        if let Ok(Ok(mut segments)) = route.url.as_mut().map(Url::path_segments_mut) {
            segments.pop_if_empty().push(segment);
        }
        route
    }

    /// Checked here, because a URL drops a segment such as `..` and would name something else.
    pub fn join_name(&self, field: &str, name: &str) -> Self {
        match check_name(field, name) {
            Ok(()) => self.join(name),
            Err(error) => Self { url: Err(error.detail), ..self.clone() },
        }
    }

    /// Adds the fields of `query` as parameters.
    pub fn query(mut self, query: &impl Serialize) -> Self {
        if let (Ok(url), Ok(serde_json::Value::Object(fields))) =
            (&mut self.url, serde_json::to_value(query))
        {
            for (name, value) in fields {
                let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                url.query_pairs_mut().append_pair(&name, &text);
            }
        }
        self
    }

    /// Allows for the time that the server is asked to hold the request.
    pub fn held_for(mut self, wait: Duration) -> Self {
        self.timeout = self.timeout.saturating_add(wait);
        self
    }

    /// For a call whose work grows with the backlog.
    pub fn without_timeout(self) -> Self {
        Self { timeout: Duration::MAX, ..self }
    }

    /// A node that hangs must leave time to try another.
    pub fn retried_for(mut self, retry_for: Duration) -> Self {
        if matches!(&self.link, Link::Http(nodes) if nodes.are_several()) && !retry_for.is_zero() {
            self.timeout = self.timeout.min(SHORTEST_TRY.max(retry_for / 3));
        }
        self
    }

    /// The node that the next request goes to.
    pub fn node(&self) -> usize {
        if let Link::Http(nodes) = &self.link { nodes.current() } else { 0 }
    }

    /// Sends later requests to another node than this one.
    pub fn leave(&self, node: usize) {
        if let Link::Http(nodes) = &self.link {
            nodes.leave(node);
        }
    }

    pub fn only_if(&self, condition: Condition) -> Self {
        Self { condition: Some(condition), ..self.clone() }
    }

    pub async fn get_with_etag<T: DeserializeOwned>(&self) -> Result<(T, String)> {
        let (value, etag) = self.exchange(Method::GET, None).await?;
        let url = self.url()?;
        let lacking = || {
            unexpected(url, 200, "it has no ETag; upgrade the server, or let the proxy pass it on")
        };
        Ok((value, etag.ok_or_else(lacking)?))
    }

    pub async fn get<T: DeserializeOwned>(&self) -> Result<T> {
        self.call(Method::GET, None).await
    }

    pub async fn post<T: DeserializeOwned>(&self, body: &impl Serialize) -> Result<T> {
        self.post_json(serde_json::to_vec(body).map_err(Error::invalid)?).await
    }

    pub async fn post_json<T: DeserializeOwned>(&self, json: Vec<u8>) -> Result<T> {
        self.call(Method::POST, Some(json)).await
    }

    pub async fn put<T: DeserializeOwned>(&self, body: &impl Serialize) -> Result<T> {
        self.call(Method::PUT, Some(serde_json::to_vec(body).map_err(Error::invalid)?)).await
    }

    pub async fn delete(&self) -> Result<()> {
        self.call::<serde::de::IgnoredAny>(Method::DELETE, None).await.map(drop)
    }

    /// For a request or a reply that is not JSON.
    pub async fn post_bytes(&self, media_type: &'static str, body: Bytes) -> Result<Bytes> {
        Ok(self.send(Method::POST, Some((media_type, body))).await?.body)
    }

    pub async fn download(&self) -> Result<Backup> {
        let Link::Http(nodes) = &self.link else {
            return Err(Error::invalid(
                "backup: needs a server; close the broker and copy its folder",
            ));
        };
        let timeout = self.timeout;
        let start = |url: Url| async move {
            let response = within(timeout, &url, nodes.http.get(url.clone()).send()).await?;
            if !response.status().is_success() {
                return Err(within(timeout, &url, async { Ok(refusal(response).await) }).await?);
            }
            Ok(Backup::new(response, timeout))
        };
        nodes.call(self.url()?, start).await
    }

    async fn call<T: DeserializeOwned>(&self, method: Method, body: Option<Vec<u8>>) -> Result<T> {
        Ok(self.exchange(method, body).await?.0)
    }

    /// Gives the reply and its ETag.
    async fn exchange<T: DeserializeOwned>(
        &self,
        method: Method,
        json: Option<Vec<u8>>,
    ) -> Result<(T, Option<String>)> {
        let Success { url, status, etag, body } =
            self.send(method, json.map(|json| (JSON, json.into()))).await?;
        Ok((read(&url, status, &body)?, etag))
    }

    async fn send(&self, method: Method, body: Option<(&'static str, Bytes)>) -> Result<Success> {
        let (url, (media_type, body)) = (self.url()?, body.unzip());
        let nodes = match &self.link {
            Link::Http(nodes) => nodes,
            Link::InProcess(broker) => {
                let (query, body) = (url.query().unwrap_or_default(), body.unwrap_or_default());
                let condition = self.condition.as_ref();
                let Reply { json, etag } =
                    broker.call(method.as_str(), url.path(), query, condition, &body).await?;
                return Ok(Success { url: url.clone(), status: 200, etag, body: json.into() });
            }
        };
        let headers = self.headers(media_type)?;
        let send = |url: Url| {
            let mut request = nodes.http.request(method.clone(), url.clone());
            request = request.headers(headers.clone()).timeout(self.timeout);
            if let Some(body) = &body {
                request = request.body(body.clone());
            }
            async move {
                let response = request.send().await.map_err(|error| network_error(&url, error))?;
                if !response.status().is_success() {
                    return Err(refusal(response).await);
                }
                let (status, etag) =
                    (response.status().as_u16(), header(&response, ETAG).map(str::to_owned));
                let body = response.bytes().await.map_err(|error| network_error(&url, error))?;
                Ok(Success { url, status, etag, body })
            }
        };
        nodes.call(url, send).await
    }

    fn headers(&self, media_type: Option<&'static str>) -> Result<HeaderMap> {
        let mut headers = HeaderMap::new();
        headers.extend(media_type.map(|it| (CONTENT_TYPE, HeaderValue::from_static(it))));
        match &self.condition {
            None => None,
            Some(Condition::Absent) => headers.insert(IF_NONE_MATCH, HeaderValue::from_static("*")),
            Some(Condition::Matches(etag)) => {
                let refusal =
                    |_| Error::invalid("etag: it has a control character; pass it as it was read");
                headers.insert(IF_MATCH, HeaderValue::try_from(etag).map_err(refusal)?)
            }
        };
        Ok(headers)
    }
}

struct Success {
    /// On the node that answered.
    url: Url,
    status: u16,
    etag: Option<String>,
    body: Bytes,
}
