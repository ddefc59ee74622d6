//! The OpenAPI document, from the routes' declarations and the types they read and write.

use std::sync::LazyLock;

use laterq_api as api;
use laterq_core::MAX_NAME_LENGTH;
use utoipa::openapi::path::{
    HttpMethod, Operation, OperationBuilder, Parameter, ParameterBuilder, ParameterIn,
};
use utoipa::openapi::request_body::RequestBodyBuilder;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::tag::TagBuilder;
use utoipa::openapi::{
    Components, InfoBuilder, LicenseBuilder, ObjectBuilder, OpenApi, OpenApiBuilder, Paths,
    Required, ResponseBuilder, Type,
};

use crate::handlers::SECTIONS;
use crate::reply::{JSON, PROBLEM_JSON};
use crate::route::{Need, Route, add_schema};

const TOKEN_SCHEME: &str = "token";
const ABOUT: &str = "A durable delayed message broker. Durations are strings with units, such as \
    `1500ms`, `30m` or `7d`. Times are RFC 3339 with an offset. Unknown fields and \
    parameters are refused; clients must tolerate new reply fields and values.";

pub static OPENAPI: LazyLock<OpenApi> = LazyLock::new(document);

fn document() -> OpenApi {
    let (mut paths, mut components, mut tags) = (Paths::new(), Components::new(), Vec::new());
    components
        .add_security_scheme(TOKEN_SCHEME, SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    for (tag, about, routes) in SECTIONS {
        tags.push(TagBuilder::new().name(tag).description(Some(about)).build());
        for route in routes {
            let method = match route.method {
                "POST" => HttpMethod::Post,
                "PUT" => HttpMethod::Put,
                "PATCH" => HttpMethod::Patch,
                "DELETE" => HttpMethod::Delete,
                _ => HttpMethod::Get,
            };
            paths.add_path_operation(
                route.path,
                vec![method],
                operation(route, tag, &mut components),
            );
        }
    }
    let license = env!("CARGO_PKG_LICENSE");
    let info = InfoBuilder::new()
        .title("laterq")
        .description(Some(ABOUT))
        .license(Some(LicenseBuilder::new().name(license).identifier(Some(license)).build()))
        .version(env!("CARGO_PKG_VERSION"));
    OpenApiBuilder::new()
        .info(info)
        .paths(paths)
        .components(Some(components))
        .tags(Some(tags))
        .build()
}

fn operation(route: &Route, tag: &str, components: &mut Components) -> Operation {
    let names = route.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let parameters = names
        .map(path_parameter)
        .chain(route.query.into_iter().flat_map(|parameters| parameters()))
        .chain(matches!(route.method, "PUT" | "PATCH" | "DELETE").then(if_match));
    let body = route.body.map(|schema| {
        let body = RequestBodyBuilder::new().content(JSON, schema(components));
        body.required(Some(Required::True)).build()
    });
    let (status, meaning) = route.success;
    let mut success = ResponseBuilder::new().description(meaning);
    if let Some((media_type, schema)) = route.reply {
        success = success.content(media_type, schema(components));
    }
    let problem = add_schema::<api::Problem>(components);
    let failure = ResponseBuilder::new().description("A failure").content(PROBLEM_JSON, problem);
    let mut operation = OperationBuilder::new()
        .tag(tag)
        .summary(Some(route.summary))
        .description(route.details)
        .operation_id(Some(route.id))
        .parameters(Some(parameters))
        .request_body(body)
        .response(status.to_string(), success)
        .response("default", failure)
        .build();
    describe_need(&mut operation, route.need);
    operation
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

fn if_match() -> Parameter {
    ParameterBuilder::new()
        .name("If-Match")
        .parameter_in(ParameterIn::Header)
        .description(Some(
            "The `ETag` of an earlier reply. If the settings have changed since: 412.",
        ))
        .schema(Some(ObjectBuilder::new().schema_type(Type::String)))
        .build()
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
