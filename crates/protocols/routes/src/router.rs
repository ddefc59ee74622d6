//! Finding the route of a request.

use http::StatusCode;
use http::header::{ALLOW, HeaderValue};
use laterq_core::{Error, excerpt};

use crate::call::Call;
use crate::handlers::SECTIONS;
use crate::reply::{self, Response};
use crate::route::Route;

/// Each route with the segments of its path, of which `None` stands for any.
pub struct Router(Vec<(Vec<Option<&'static str>>, &'static Route)>);

impl Router {
    /// The API's routes, and `more` that OpenAPI does not list.
    pub fn with(more: &'static [Route]) -> Self {
        let routes = SECTIONS.into_iter().flat_map(|(_, _, routes)| routes).chain(more);
        let fixed = |segment: &'static str| (!segment.starts_with('{')).then_some(segment);
        Self(routes.map(|it| (it.path.split('/').skip(1).map(fixed).collect(), it)).collect())
    }

    pub fn find(&self, method: &str, call: &Call<'_>) -> Option<&'static Route> {
        let given = call.segments();
        let fits = |(fixed, given): (&Option<&str>, &&str)| fixed.is_none_or(|it| it == *given);
        let found = self.0.iter().find(|(segments, route)| {
            // Paths differ at their ends.
            segments.len() == given.len()
                && segments.iter().zip(given).rev().all(fits)
                && route.method == method
        });
        found.map(|&(_, route)| route)
    }

    /// The 404 or 405 for a request that has no route.
    pub fn missing(&self, method: &str, call: &Call<'_>) -> Response {
        let mut allowed = vec!["GET", "POST", "PUT", "PATCH", "DELETE"];
        allowed.retain(|other| self.find(other, call).is_some());
        if allowed.is_empty() {
            let detail = format!("path: {} is not a route; /docs lists them", excerpt(call.path()));
            return reply::problem(Error::not_found(detail));
        }
        let detail =
            format!("method: this route takes no {method:.20}; use {}", allowed.join(" or "));
        let mut response =
            reply::problem_as(StatusCode::METHOD_NOT_ALLOWED, Error::invalid(detail));
        let allow = HeaderValue::try_from(allowed.join(", "));
        response.headers_mut().extend(allow.map(|allow| (ALLOW, allow)));
        response
    }
}
