//! One JSON request and its answer.

use std::fmt::Debug;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use laterq_core::{check_name, excerpt};
use reqwest::header::{
    AUTHORIZATION, CONTENT_TYPE, ETAG, HeaderMap, HeaderName, HeaderValue, IF_MATCH, IF_NONE_MATCH,
    RETRY_AFTER,
};
use reqwest::{Method, Response, Url, redirect};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Backup, ClientBuilder, Condition, Error, Problem, Result, retry, tls};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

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
    Http(reqwest::Client),
    InProcess(Arc<dyn InProcess>),
}

impl Route {
    pub fn root(ClientBuilder { url, token, ca_cert, timeout, .. }: ClientBuilder) -> Result<Self> {
        let url = server_url(&url)?;
        let mut headers = HeaderMap::new();
        if let Some(token) = token {
            let mut bearer = HeaderValue::try_from(format!("Bearer {token}"))
                .map_err(|_| Error::invalid("token: it has a control character; remove that"))?;
            bearer.set_sensitive(true);
            headers.insert(AUTHORIZATION, bearer);
        }
        let http = reqwest::Client::builder()
            .user_agent(concat!("laterq-rust/", env!("CARGO_PKG_VERSION")))
            .default_headers(headers)
            .connect_timeout(CONNECT_TIMEOUT.min(timeout))
            .redirect(redirect::Policy::none())
            .no_proxy()
            .tls_backend_preconfigured(tls::config(&url, ca_cert.as_deref())?)
            .build()
            .map_err(Error::invalid)?;
        Ok(Self { link: Link::Http(http), url: Ok(url), condition: None, timeout })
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

    pub async fn download(&self) -> Result<Backup> {
        let Link::Http(http) = &self.link else {
            return Err(Error::invalid(
                "backup: needs a server; close the broker and copy its folder",
            ));
        };
        let url = self.url()?;
        let response = within(self.timeout, url, http.get(url.clone()).send()).await?;
        if !response.status().is_success() {
            return Err(within(self.timeout, url, async { Ok(refusal(response).await) }).await?);
        }
        Ok(Backup::new(response, self.timeout))
    }

    async fn call<T: DeserializeOwned>(&self, method: Method, body: Option<Vec<u8>>) -> Result<T> {
        Ok(self.exchange(method, body).await?.0)
    }

    /// Gives the reply and its ETag.
    async fn exchange<T: DeserializeOwned>(
        &self,
        method: Method,
        body: Option<Vec<u8>>,
    ) -> Result<(T, Option<String>)> {
        let url = self.url()?;
        let http = match &self.link {
            Link::Http(http) => http,
            Link::InProcess(broker) => {
                let (query, body) = (url.query().unwrap_or_default(), body.unwrap_or_default());
                let condition = self.condition.as_ref();
                let reply =
                    broker.call(method.as_str(), url.path(), query, condition, &body).await?;
                return Ok((read(url, 200, &reply.json)?, reply.etag));
            }
        };
        let mut request = http.request(method, url.clone()).timeout(self.timeout);
        request = match &self.condition {
            None => request,
            Some(Condition::Absent) => request.header(IF_NONE_MATCH, "*"),
            Some(Condition::Matches(etag)) => {
                let refusal =
                    |_| Error::invalid("etag: it has a control character; pass it as it was read");
                request.header(IF_MATCH, HeaderValue::try_from(etag).map_err(refusal)?)
            }
        };
        if let Some(body) = body {
            request = request.header(CONTENT_TYPE, HeaderValue::from_static("application/json"));
            request = request.body(body);
        }
        let response = request.send().await.map_err(|error| network_error(url, error))?;
        if !response.status().is_success() {
            return Err(refusal(response).await);
        }
        let (status, etag) =
            (response.status().as_u16(), header(&response, ETAG).map(str::to_owned));
        let reply = response.bytes().await.map_err(|error| network_error(url, error))?;
        Ok((read(url, status, &reply)?, etag))
    }
}

fn read<T: DeserializeOwned>(url: &Url, status: u16, reply: &[u8]) -> Result<T> {
    serde_json::from_slice(if reply.is_empty() { b"null" } else { reply })
        .map_err(|error| unexpected(url, status, error))
}

fn unexpected(url: &Url, status: u16, detail: impl ToString) -> Error {
    let (url, detail) = (origin(url), detail.to_string());
    Error::UnexpectedReply { url, status, detail, retry_after: Duration::ZERO }
}

fn header(response: &Response, name: HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

fn server_url(text: &str) -> Result<Url> {
    let is_plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && (url.username(), url.password(), url.query()) == ("", None, None)
    };
    // The text is not repeated, as it may hold a password.
    Url::parse(text).ok().filter(is_plain).ok_or_else(|| {
        Error::invalid(
            "url: not a server's address; write it like http://127.0.0.1:7460, \
             with no user name or query",
        )
    })
}

/// Reads an answer whose status is not a success.
async fn refusal(response: Response) -> Error {
    let (url, status) = (response.url().clone(), response.status());
    let retry_after = retry::retry_after(header(&response, RETRY_AFTER).unwrap_or_default());
    let detail = match response.bytes().await {
        Err(error) => return network_error(&url, error),
        Ok(_) if status.is_redirection() => "redirects are not followed".to_owned(),
        Ok(reply) => match serde_json::from_slice::<Problem>(&reply) {
            Ok(mut problem) => {
                problem.retry_after = retry_after;
                return Error::Server(problem);
            }
            Err(_) => excerpt(&String::from_utf8_lossy(&reply)),
        },
    };
    Error::UnexpectedReply { url: origin(&url), status: status.as_u16(), detail, retry_after }
}

/// For a download, which may take any time as long as each step is within `timeout`.
pub(crate) async fn within<T>(
    timeout: Duration,
    url: &Url,
    step: impl Future<Output = reqwest::Result<T>>,
) -> Result<T> {
    match tokio::time::timeout(timeout, step).await {
        Ok(result) => result.map_err(|error| network_error(url, error)),
        Err(elapsed) => Err(Error::NoAnswer { url: origin(url), source: elapsed.into() }),
    }
}

fn network_error(url: &Url, error: reqwest::Error) -> Error {
    let (url, unreachable) = (origin(url), error.is_connect());
    if let Some(cause) = tls::failure(&error).filter(|_| unreachable) {
        return Error::Tls { url, source: Box::new(cause.clone()) };
    }
    let source = Box::new(error.without_url());
    if unreachable { Error::Unreachable { url, source } } else { Error::NoAnswer { url, source } }
}

pub(crate) fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}
