//! A gRPC status as Connect's error.

use axum::response::{IntoResponse, Response};
use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use http::StatusCode;
use prost::Message;
use serde_json::{Value, json};
use tonic::{Code, Status};
use tonic_types::{StatusExt, pb};

use crate::body;

fn row(code: Code) -> (&'static str, StatusCode) {
    match code {
        Code::Cancelled => {
            ("canceled", StatusCode::from_u16(499).unwrap_or(StatusCode::BAD_REQUEST))
        }
        Code::Ok | Code::Unknown => ("unknown", StatusCode::INTERNAL_SERVER_ERROR),
        Code::InvalidArgument => ("invalid_argument", StatusCode::BAD_REQUEST),
        Code::DeadlineExceeded => ("deadline_exceeded", StatusCode::GATEWAY_TIMEOUT),
        Code::NotFound => ("not_found", StatusCode::NOT_FOUND),
        Code::AlreadyExists => ("already_exists", StatusCode::CONFLICT),
        Code::PermissionDenied => ("permission_denied", StatusCode::FORBIDDEN),
        Code::ResourceExhausted => ("resource_exhausted", StatusCode::TOO_MANY_REQUESTS),
        Code::FailedPrecondition => ("failed_precondition", StatusCode::BAD_REQUEST),
        Code::Aborted => ("aborted", StatusCode::CONFLICT),
        Code::OutOfRange => ("out_of_range", StatusCode::BAD_REQUEST),
        Code::Unimplemented => ("unimplemented", StatusCode::NOT_IMPLEMENTED),
        Code::Internal => ("internal", StatusCode::INTERNAL_SERVER_ERROR),
        Code::Unavailable => ("unavailable", StatusCode::SERVICE_UNAVAILABLE),
        Code::DataLoss => ("data_loss", StatusCode::INTERNAL_SERVER_ERROR),
        Code::Unauthenticated => ("unauthenticated", StatusCode::UNAUTHORIZED),
    }
}

pub(crate) fn http_status(code: Code) -> StatusCode {
    row(code).1
}

/// A detail is protobuf, for Connect's clients, with the same in JSON beside it.
pub(super) fn describe(status: &Status) -> Value {
    let details = status.get_details_error_info().map(|info| {
        let debug = json!({"reason": info.reason, "domain": info.domain});
        let value = BASE64_STANDARD_NO_PAD.encode(pb::ErrorInfo::from(info).encode_to_vec());
        json!({"type": "google.rpc.ErrorInfo", "value": value, "debug": debug})
    });
    json!({"code": row(status.code()).0, "message": status.message(), "details": details.as_slice()})
}

pub(crate) fn response(status: &Status) -> Response {
    (http_status(status.code()), body::json(&describe(status))).into_response()
}
