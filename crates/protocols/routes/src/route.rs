//! The declaration of a route: what it answers, what it needs, and what OpenAPI says of it.

use std::pin::Pin;

use laterq_core::{Limits, Result};
use laterq_engine::{Role, Scope};
use utoipa::openapi::path::{Parameter, ParameterIn};
use utoipa::openapi::{Components, Content, Ref};
use utoipa::{IntoParams, ToSchema};

use crate::call::Call;
use crate::reply::{JSON, Response};

/// Declares a route by its method and path, its [`Need`], and the function that answers it.
/// That function's name is the operation's id in OpenAPI.
#[macro_export]
macro_rules! route {
    ($method:ident $path:literal, $need:expr, $handler:ident) => {
        $crate::Route::new(stringify!($method), $path, $need, stringify!($handler), |call| {
            Box::pin($handler(call))
        })
    };
}

pub struct Route {
    pub(crate) method: &'static str,
    /// A segment in braces stands for any.
    pub(crate) path: &'static str,
    pub need: Need,
    pub handle: Handler,
    pub(crate) id: &'static str,
    pub(crate) summary: &'static str,
    pub(crate) details: Option<&'static str>,
    pub(crate) query: Option<fn() -> Vec<Parameter>>,
    pub(crate) body: Option<AddSchema>,
    is_of_any_size: bool,
    /// The status of a success, and what it means.
    pub(crate) success: (u16, &'static str),
    pub(crate) reply: Option<(&'static str, AddSchema)>,
}

/// What a route asks of its caller. It is checked before the body is read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Need {
    /// Not even a token.
    Nothing,
    /// A token, whatever its roles.
    AnyToken,
    /// A role on the topic in the path.
    OnTopic(Role),
    OnSomeTopic(Role),
    OnAllTopics(Role),
}

pub(crate) const PUBLISH: Need = Need::OnTopic(Role::Publish);
pub(crate) const CONSUME: Need = Need::OnTopic(Role::Consume);
pub(crate) const READ: Need = Need::OnTopic(Role::Read);
pub(crate) const ADMIN: Need = Need::OnTopic(Role::Admin);
pub(crate) const MERGE_PATCH: &str =
    "A JSON Merge Patch: what is left out stays, and `null` restores a default.";

type Handler =
    for<'a> fn(&'a Call<'a>) -> Pin<Box<dyn Future<Output = Result<Response>> + Send + 'a>>;
/// Adds a type to the document's components, and refers to it.
type AddSchema = fn(&mut Components) -> Content;

impl Route {
    pub const fn new(
        method: &'static str,
        path: &'static str,
        need: Need,
        id: &'static str,
        handle: Handler,
    ) -> Self {
        let (summary, details, query, body, reply) = ("", None, None, None, None);
        let (success, is_of_any_size) = ((204, "Deleted"), false);
        Self {
            method,
            path,
            need,
            handle,
            id,
            summary,
            details,
            query,
            body,
            is_of_any_size,
            success,
            reply,
        }
    }

    /// The largest body that it takes.
    pub fn request_bytes(&self, limits: &Limits) -> usize {
        if self.is_of_any_size { Limits::HIGHEST.request_bytes } else { limits.request_bytes }
    }

    /// For a body that carries what was stored under other limits.
    pub(crate) const fn of_any_size(self) -> Self {
        Self { is_of_any_size: true, ..self }
    }

    pub(crate) const fn summary(self, summary: &'static str) -> Self {
        Self { summary, ..self }
    }

    pub(crate) const fn details(self, details: &'static str) -> Self {
        Self { details: Some(details), ..self }
    }

    pub(crate) const fn query<T: IntoParams>(self) -> Self {
        Self { query: Some(|| T::into_params(|| Some(ParameterIn::Query))), ..self }
    }

    pub(crate) const fn body<T: ToSchema>(self) -> Self {
        Self { body: Some(add_schema::<T>), ..self }
    }

    /// Without a reply, a route is a deletion that answers 204.
    pub(crate) const fn reply<T: ToSchema>(self, status: u16, meaning: &'static str) -> Self {
        Self { success: (status, meaning), reply: Some((JSON, add_schema::<T>)), ..self }
    }

    pub(crate) const fn reply_as(self, media_type: &'static str, meaning: &'static str) -> Self {
        Self { success: (200, meaning), reply: Some((media_type, |_| Content::default())), ..self }
    }
}

impl Need {
    pub fn check(self, call: &Call<'_>) -> Result<()> {
        match self {
            Self::Nothing | Self::AnyToken => Ok(()),
            Self::OnTopic(role) => call.topic()?.require(role),
            Self::OnSomeTopic(role) => call.caller.require(role, Scope::SomeTopic),
            Self::OnAllTopics(role) => call.caller.require(role, Scope::AllTopics),
        }
    }
}

pub(crate) fn add_schema<T: ToSchema>(components: &mut Components) -> Content {
    let mut schemas = vec![(T::name().into_owned(), T::schema())];
    T::schemas(&mut schemas);
    components.schemas.extend(schemas);
    Content::new(Some(Ref::from_schema_name(T::name())))
}
