//! The OpenAPI document, made from the routes and the tables' declarations.

use axum::Json;
use axum::response::IntoResponse;
use gatecast_jobs::config::Writable;
use gatecast_jobs::lake::{Row, TableDef};
use gatecast_jobs::tables::{Actual, Forecast, LatestEnergy, PortfolioActual};
use serde_json::{Map, Value, json};

use super::routes::{ROUTES, Route, Rule};
use super::{Answer, Call, telemetry};
use crate::formats::Format;

pub(super) async fn document(_: Call) -> Answer {
    let path =
        |route: &Route| (route.path.to_owned(), json!({route.method.to_lowercase(): operation(route)}));
    let refusal = json!({"type": "object", "required": ["message"], "properties": {
        "error": {"type": "string", "description": "A code for programs, such as stale. Delta Sharing has errorCode."},
        "message": {"type": "string"},
        "field": {"type": "string", "description": "The field of an entered row that is at fault."},
    }});
    let document = json!({
        "openapi": "3.1.0",
        "info": {"title": "Gatecast", "version": env!("CARGO_PKG_VERSION")},
        "paths": ROUTES.iter().map(path).collect::<Map<_, _>>(),
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer", "description": "Needed once the config has a role."}},
            "schemas": {
                "Forecast": rows(Forecast::TABLE),
                "Actuals": rows(Actual::TABLE),
                "Energy": rows(LatestEnergy::TABLE),
                "PortfolioActuals": rows(PortfolioActual::TABLE),
                "Refusal": refusal,
            },
        },
    });
    Ok(Json(document).into_response())
}

fn operation(route: &Route) -> Value {
    let placeholders = route.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let in_path = placeholders
        .map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}));
    let in_query = route.parameters.iter().map(|parameter| {
        let schema = match parameter.kind {
            "time" => json!({"type": "string", "format": "date-time"}),
            kind => json!({"type": kind}),
        };
        json!({"name": parameter.name, "in": "query", "description": parameter.meaning, "schema": schema})
    });
    let schema = |name: &str| json!({"schema": {"$ref": format!("#/components/schemas/{name}")}});
    let refused = |why: &str| json!({"description": why, "content": {"application/json": schema("Refusal")}});
    let mut responses =
        json!({"200": {"description": "The answer."}, "default": refused("A refusal, with its reason.")});
    let rows = [
        ("/v1/forecast", "Forecast"),
        ("/v1/actuals", "Actuals"),
        ("/v1/energy", "Energy"),
        ("/v1/portfolio_actuals", "PortfolioActuals"),
    ]
    .into_iter()
    .find(|(path, _)| *path == route.path);
    if let Some((_, name)) = rows {
        let content = |(format, _, media): (Format, _, &str)| {
            (media.to_owned(), if format == Format::Json { schema(name) } else { json!({}) })
        };
        responses["200"]["content"] = Format::ALL.into_iter().map(content).collect::<Map<_, _>>().into();
        if ["Forecast", "Energy"].contains(&name) {
            responses["409"] = refused("The forecast is stale, or there is none.");
        }
    }
    let (rule, security) = match route.rule {
        Rule::Public => ("Needs no token.".into(), json!([])),
        Rule::Signed => ("Needs the link's signature, and no token.".into(), json!([])),
        Rule::Token => ("Gives what the token's role may read.".into(), json!([{"token": []}])),
        Rule::Table(def) => (format!("Needs a role with {}.", def.name), json!([{"token": []}])),
        Rule::Write(kind) => {
            (format!("Needs a role that may write {}.", kind.name()), json!([{"token": []}]))
        }
    };
    let mut operation = json!({
        "summary": route.summary,
        "description": rule,
        "security": security,
        "parameters": in_path.chain(in_query).collect::<Vec<_>>(),
        "responses": responses,
    });
    if let (Rule::Write(kind), true) = (route.rule, route.path.starts_with("/v1/")) {
        let rows = json!({"type": "array", "items": {"type": "object"}, "description": "In the columns of a native file."});
        let document = json!({"type": "object", "required": ["rows"], "properties": {"rows": rows}});
        let mut content = json!({telemetry::JSON_TYPES[0]: {"schema": document}});
        if kind == Writable::Telemetry {
            content[telemetry::CSV_TYPE] = json!({"schema": {"type": "string"}});
        }
        operation["requestBody"] = json!({"required": true, "content": content});
    }
    operation
}

/// Any column but a few can be masked, and so be null.
fn rows(def: &TableDef) -> Value {
    let columns = def.columns().filter(|column| column.name != "change_id").map(|column| {
        let (kind, format) = match column.type_name() {
            "double" => ("number", None),
            "long" | "integer" => ("integer", None),
            "boolean" => ("boolean", None),
            "date" => ("string", Some("date")),
            "timestamp" => ("string", Some("date-time")),
            _ => ("string", None),
        };
        let mut schema = json!({"type": [kind, "null"], "description": column.comment()});
        format.into_iter().for_each(|format| schema["format"] = format.into());
        (column.name.to_owned(), schema)
    });
    let mut columns: Map<_, _> = columns.collect();
    if def.has_column("site_id") {
        columns.insert(
            "portfolio_id".into(),
            json!({"type": "string", "description": "For a portfolio, in place of site_id."}),
        );
    }
    let row = json!({"type": "object", "properties": columns});
    json!({"type": "object", "required": ["rows"], "properties": {"rows": {"type": "array", "items": row}}})
}
