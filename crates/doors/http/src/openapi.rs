//! The OpenAPI document, from the routes' annotations and the types they read and write.

use laterq_api as api;
use laterq_core::MAX_NAME_LENGTH;
use serde::Serialize;
use utoipa::openapi::path::{Operation, Parameter, ParameterBuilder, ParameterIn};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, ObjectBuilder, Ref, Required, ResponseBuilder, Type};
use utoipa::{OpenApi, ToSchema};

use crate::reply::PROBLEM_JSON;
use crate::routes::{self, Need, consume, dead, groups, messages, node, schedules, server, topics};

const TOKEN_SCHEME: &str = "token";

/// Adds what all routes share: the names in their paths, their roles, and their failures.
pub(crate) fn document() -> utoipa::openapi::OpenApi {
    let mut document = Routes::openapi();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme(TOKEN_SCHEME, bearer);
    let problem = ResponseBuilder::new()
        .description("A failure")
        .content(PROBLEM_JSON, Content::new(Some(Ref::from_schema_name("Problem"))))
        .build();
    for (path, item) in &mut document.paths.paths {
        let names = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let segments: Vec<_> = path.split('/').skip(1).collect();
        let operations = [&mut item.get, &mut item.post, &mut item.put, &mut item.delete];
        for (method, operation) in ["GET", "POST", "PUT", "DELETE"].into_iter().zip(operations) {
            let Some(operation) = operation else { continue };
            if let Some(route) = routes::find(method, &segments) {
                describe_need(operation, route.need);
            }
            let parameters = operation.parameters.get_or_insert_default();
            parameters.splice(..0, names.clone().map(|name| path_parameter(name).into()));
            operation.responses.responses.insert("default".to_owned(), problem.clone().into());
        }
    }
    document
}

#[derive(OpenApi)]
#[openapi(
    info(
        title = "laterq",
        description = "A durable delayed message broker. Durations are strings with units, such as \
            `1500ms`, `30m` or `7d`. Times are RFC 3339 with an offset. Unknown fields and \
            parameters are refused; clients must tolerate new reply fields and values.",
    ),
    tags(
        (name = "Messages", description = "Publish, find, cancel and reschedule"),
        (name = "Consume", description = "Receive messages and settle their leases"),
        (name = "Dead letters", description = "Messages that a group gave up on"),
        (name = "Groups", description = "Each group gets every message; its consumers share them"),
        (name = "Topics", description = "Settings, counts and the forecast"),
        (name = "Schedules", description = "Recurring messages"),
        (name = "Server", description = "Clock, backup, roles, traffic and health"),
    ),
    paths(
        messages::publish, messages::list_messages, messages::get_message, messages::cancel,
        messages::reschedule,
        consume::receive, consume::ack, consume::nack, consume::snooze, consume::extend,
        dead::list_dead_letters, dead::redrive, dead::discard,
        groups::get_group, groups::put_group, groups::delete_group, groups::seek, groups::pause,
        groups::resume,
        topics::list_topics, topics::get_topic, topics::put_topic, topics::delete_topic,
        topics::forecast, node::get_topic_activity,
        schedules::list_schedules, schedules::get_schedule, schedules::put_schedule,
        schedules::delete_schedule,
        node::list_roles, node::get_activity, node::list_bridges,
        server::get_clock, server::move_clock, server::backup, routes::metrics::metrics, server::liveness, server::readiness,
    ),
    components(schemas(api::Problem)),
)]
struct Routes;

/// One message, or an array of up to 1,000.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes what is read in a faster way")]
pub(crate) enum PublishRequest {
    One(Box<api::Publish>),
    Many(Vec<api::Publish>),
}

/// One answer, or an array in the order of the request.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes the two shapes")]
pub(crate) enum PublishReply {
    One(api::Published),
    Many(Vec<api::Published>),
}

fn describe_need(operation: &mut Operation, need: Need) {
    let (role, topics) = match need {
        Need::Nothing => return,
        Need::AnyToken => {
            operation.security = Some(vec![SecurityRequirement::new(TOKEN_SCHEME, [""; 0])]);
            return;
        }
        Need::OnTopic(role) => (role.name(), "the topic"),
        Need::OnSomeTopic(role) => (role.name(), "some topic"),
        Need::OnAllTopics(role) => (role.name(), "all topics"),
    };
    operation.security = Some(vec![SecurityRequirement::new(TOKEN_SCHEME, [role])]);
    let before = operation.description.take().map(|text| text + "\n\n").unwrap_or_default();
    operation.description = Some(format!("{before}A token needs the role `{role}` on {topics}."));
}

fn path_parameter(name: &str) -> Parameter {
    let pattern = (name != "id").then(|| format!("^[A-Za-z0-9._-]{{1,{MAX_NAME_LENGTH}}}$"));
    ParameterBuilder::new()
        .name(name)
        .parameter_in(ParameterIn::Path)
        .required(Required::True)
        .schema(Some(ObjectBuilder::new().schema_type(Type::String).pattern(pattern)))
        .build()
}
