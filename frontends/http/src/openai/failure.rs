//! Errors in OpenAI's form.

use afterword_kit::Reason;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use serde_json::{Value, json};
use tonic::Status;

use crate::{body, connect::failure::http_status};

#[derive(Debug)]
pub(crate) struct Failure {
    status: StatusCode,
    code: String,
    message: String,
    param: Option<String>,
    pub(super) reason: Option<Reason>,
}

impl Failure {
    pub(super) fn new(status: StatusCode, code: &str, message: impl Into<String>) -> Self {
        Self { status, code: code.to_owned(), message: message.into(), param: None, reason: None }
    }

    pub(super) fn invalid(param: &str, advice: impl AsRef<str>) -> Self {
        let message = format!("`{param}` {}", advice.as_ref());
        Self {
            param: Some(param.to_owned()),
            ..Self::new(StatusCode::BAD_REQUEST, "invalid_value", message)
        }
    }

    pub(super) fn unsupported(param: &str, advice: &str) -> Self {
        Self {
            code: "unsupported_parameter".to_owned(),
            ..Self::invalid(param, format!("is not supported: {advice}"))
        }
    }

    pub(super) fn describe(&self) -> Value {
        let kind = match self.status {
            StatusCode::TOO_MANY_REQUESTS => "rate_limit_error",
            status if status.is_server_error() => "server_error",
            _ => "invalid_request_error",
        };
        json!({"error": {"message": self.message, "type": kind, "param": self.param, "code": self.code}})
    }
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        let afterword_client::Error { code, reason, message, .. } = status.into();
        let message = message.replace("`request_id`", "`Idempotency-Key`");
        let own = reason.map_or("server_error", Reason::name).to_lowercase();
        let (status, code) = match reason {
            Some(Reason::TokenInvalid) => (StatusCode::UNAUTHORIZED, "invalid_api_key"),
            Some(Reason::ModelNotConfigured) => (StatusCode::NOT_FOUND, "model_not_found"),
            // It is the server's key for the provider that is wrong, and not the client's.
            Some(Reason::ModelAuth | Reason::ModelUnreachable | Reason::ModelStreamCut) => {
                (StatusCode::BAD_GATEWAY, &*own)
            }
            Some(Reason::TooLarge) => (StatusCode::PAYLOAD_TOO_LARGE, &*own),
            Some(Reason::BudgetSpent) => (StatusCode::BAD_REQUEST, &*own),
            Some(Reason::SessionBusy) => (StatusCode::CONFLICT, &*own),
            _ => (http_status(code), &*own),
        };
        Self { reason, ..Self::new(status, code, message) }
    }
}

impl From<afterword_kit::Error> for Failure {
    fn from(error: afterword_kit::Error) -> Self {
        Status::from(error).into()
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        // OpenAI's libraries would repeat a conflict, and none of ours passes by itself.
        let is_final =
            (self.status == StatusCode::CONFLICT).then_some([("x-should-retry", "false")]);
        (self.status, is_final, body::json(&self.describe())).into_response()
    }
}
