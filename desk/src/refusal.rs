//! The error of a request: its HTTP status, a code and a message.

use std::fmt::Display;

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use gatecast_jobs::lake::LakeError;
use serde_json::json;

#[derive(Debug)]
pub(crate) struct Refusal {
    pub(crate) status: StatusCode,
    /// A stable name for programs to match on, such as `stale`.
    code: &'static str,
    pub(crate) message: String,
    /// The field of the body that is at fault.
    field: Option<String>,
}

impl Refusal {
    pub(crate) fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into(), field: None }
    }

    pub(crate) fn of_field(self, field: &str) -> Self {
        Self { field: Some(field.into()), ..self }
    }

    pub(crate) fn bad_request(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "bad_request", message)
    }

    pub(crate) fn unauthorized(message: impl Into<String>) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "unauthorized", message)
    }

    pub(crate) fn forbidden(message: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, "forbidden", message)
    }

    pub(crate) fn not_found(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", message)
    }

    pub(crate) fn too_large(status: StatusCode, message: impl Into<String>) -> Self {
        Self::new(status, "too_large", message)
    }

    pub(crate) fn too_many(message: impl Into<String>) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, "too_many_requests", message)
    }

    pub(crate) fn unavailable(message: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", message)
    }

    /// The cause may name paths and other readers' sites, so it goes only to the log.
    pub(crate) fn failed(cause: impl Display) -> Self {
        tracing::error!("a request failed: {cause}");
        Self::new(
            StatusCode::INTERNAL_SERVER_ERROR,
            "failed",
            "the request failed; the server's log has the cause",
        )
    }

    /// `code_key` is the JSON field for the code: `error`, or `errorCode` in Delta Sharing.
    pub(crate) fn response(&self, code_key: &str) -> Response {
        let mut body = json!({code_key: self.code, "message": self.message});
        self.field.iter().for_each(|field| body["field"] = field.as_str().into());
        let mut response = (self.status, Json(body)).into_response();
        let advice = match self.status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                Some((header::RETRY_AFTER, "1"))
            }
            _ => None,
        };
        response.headers_mut().extend(advice.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}

impl From<gatecast_jobs::Error> for Refusal {
    fn from(error: gatecast_jobs::Error) -> Self {
        match &error {
            gatecast_jobs::Error::Entry(bad) if bad.is_forbidden => {
                Self::forbidden(bad.to_string()).of_field(&bad.field)
            }
            gatecast_jobs::Error::Entry(bad) => Self::bad_request(bad.to_string()).of_field(&bad.field),
            _ if error.is_bad_input() => Self::bad_request(error.to_string()),
            _ => Self::failed(error),
        }
    }
}

macro_rules! failures {
    ($($error:ty),*) => {$(
        impl From<$error> for Refusal {
            fn from(error: $error) -> Self {
                Self::failed(error)
            }
        }
    )*};
}

failures!(
    LakeError,
    arrow_schema::ArrowError,
    parquet::errors::ParquetError,
    std::io::Error,
    serde_json::Error
);
