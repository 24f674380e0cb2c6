//! OpenAI's chat completions. Its clients keep the conversation and send all of it each time, so most of the work is to
//! find the session that it is, and what has changed.

mod alignment;
mod answer;
mod exchange;
mod failure;
mod finder;
mod housekeeping;
mod labels;
mod pieces;
mod question;
mod turn;
mod view;

use afterword_kit::Reason;
use afterword_proto::v1::{GetSessionRequest, ListModelsRequest, ListProfilesRequest, Model};
use axum::{
    body::Body,
    extract::{Path, Request},
    response::{IntoResponse, Response},
};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use serde_json::{Value, json};

pub(crate) use self::labels::SESSION_HEADER;
use self::{failure::Failure, labels::Labels, question::Question};
use crate::{body, caller::Caller};

pub(crate) async fn models(caller: Caller, headers: HeaderMap) -> Result<Response, Failure> {
    let mut models = own_models(&caller, &mut Labels::read(&headers)?).await?;
    // Clients begin with the first.
    models.sort_by_key(|model| !model.is_default);
    Ok(body::json(&json!({"object": "list", "data": Vec::from_iter(models.iter().map(describe))})))
}

pub(crate) async fn model(
    caller: Caller,
    Path(name): Path<String>,
    headers: HeaderMap,
) -> Result<Response, Failure> {
    let models = own_models(&caller, &mut Labels::read(&headers)?).await?;
    let missing = || {
        afterword_kit::Error::new(
            Reason::ModelNotConfigured,
            "there is no such model; GET /v1/models lists them",
        )
    };
    Ok(body::json(&describe(models.iter().find(|model| model.name == name).ok_or_else(missing)?)))
}

pub(crate) async fn chat(caller: Caller, request: Request) -> Response {
    let mut session_id = None;
    let mut response = Box::pin(respond(caller, request, &mut session_id)).await.into_response();
    // An answer that has no session says so, by an empty name.
    if let Ok(name) = HeaderValue::from_bytes(session_id.unwrap_or_default().as_bytes()) {
        response.headers_mut().insert(SESSION_HEADER, name);
    }
    response
}

/// `session_id` is set as soon as there is a session, so that a failure can name it too.
async fn respond(
    caller: Caller,
    request: Request,
    session_id: &mut Option<String>,
) -> Result<Response, Failure> {
    let address = caller.gateway.site.address(&request);
    let (head, given) = request.into_parts();
    body::require_uncompressed(&head.headers)?;
    let mut labels = Labels::read(&head.headers)?;
    let mut question = read(&caller, &mut labels, given).await?;
    labels.is_task |= housekeeping::is_in(&question);
    question.is_stored &= !labels.is_task && !labels.is_temporary;
    if question.is_stored && housekeeping::may_be_about_a_chat(&labels, &question) {
        labels.is_task = is_about_its_chat(&caller, &mut labels, &question).await?;
        question.is_stored = !labels.is_task;
    }
    if question.has_new_images() || !question.is_stored && question.model.is_empty() {
        let is_meant = |model: &Model| {
            model.name == question.model || question.model.is_empty() && model.is_default
        };
        match own_models(&caller, &mut labels).await?.into_iter().find(is_meant) {
            Some(model) if question.has_new_images() && !model.vision => {
                return Err(Failure::invalid(
                    "messages",
                    "has an image, and this model is not sent images; choose one with `vision`",
                ));
            }
            Some(model) if !question.is_stored => question.model = model.name,
            _ => {}
        }
    }

    let mut reply = Box::pin(begin(&caller, &labels, &question, &address, session_id)).await;
    if let Err(failure) = &reply
        && take_own_profile(&caller, &mut labels, failure).await?
    {
        reply = Box::pin(begin(&caller, &labels, &question, &address, session_id)).await;
    }
    answer::respond(reply?, &question).await
}

/// Whether the prompt quotes the named session's newest message, as a request for its title does in any wording.
async fn is_about_its_chat(
    caller: &Caller,
    labels: &mut Labels,
    question: &Question,
) -> Result<bool, Failure> {
    let session_id = labels.name.as_ref().map(|name| name.session_id.clone()).unwrap_or_default();
    loop {
        let request =
            GetSessionRequest { profile: labels.profile.clone(), session_id: session_id.clone() };
        let failure = match caller.sessions().get_session(request).await {
            Ok(found) => {
                let preview = found.into_inner().session.unwrap_or_default().preview;
                return Ok(housekeeping::quotes(&question.prompt.text, &preview));
            }
            Err(status) => Failure::from(status),
        };
        if !take_own_profile(caller, labels, &failure).await? {
            return Ok(false);
        }
    }
}

pub(crate) fn no_such_path(method: &Method, path: &str) -> Response {
    let message = format!(
        "there is no {method} {path}; this server has POST /v1/chat/completions and GET /v1/models"
    );
    Failure::new(StatusCode::NOT_FOUND, "unknown_url", message).into_response()
}

async fn read(caller: &Caller, labels: &mut Labels, given: Body) -> Result<Question, Failure> {
    // Only a token is worth much memory.
    let is_large = body::may_be_large(&given);
    if is_large {
        own_models(caller, labels).await?;
    }
    let _room = caller.gateway.room.take(is_large).await;
    let max_bytes = caller.gateway.max_request_bytes;
    let given = body::read(given, body::json_limit(max_bytes)).await?;
    body::convert(given.len(), move || {
        body::require_few_values(&given, max_bytes)?;
        Question::parse(&given)
    })
    .await?
}

async fn begin(
    caller: &Caller,
    labels: &Labels,
    question: &Question,
    address: &str,
    session_id: &mut Option<String>,
) -> Result<pieces::Reply, Failure> {
    if !question.is_stored {
        return pieces::of_completion(caller, labels, question).await;
    }
    let turn = turn::start(caller, labels, question, session_id).await?;
    Ok(pieces::of_turn(caller, labels, turn, address, question))
}

async fn own_models(caller: &Caller, labels: &mut Labels) -> Result<Vec<Model>, Failure> {
    loop {
        let failure = match caller
            .sessions()
            .list_models(ListModelsRequest { profile: labels.profile.clone() })
            .await
        {
            Ok(listed) => return Ok(listed.into_inner().models),
            Err(status) => Failure::from(status),
        };
        if !take_own_profile(caller, labels, &failure).await? {
            return Err(failure);
        }
    }
}

/// Most clients can send no header of ours. So if `default` is refused, a token of one profile stands for that.
async fn take_own_profile(
    caller: &Caller,
    labels: &mut Labels,
    failure: &Failure,
) -> Result<bool, Failure> {
    if failure.reason != Some(Reason::TokenScope) || !labels.profile.is_empty() {
        return Ok(false);
    }
    let own = caller
        .profiles()
        .list_profiles(ListProfilesRequest::default())
        .await?
        .into_inner()
        .profiles;
    let [only] = &own[..] else { return Ok(false) };
    labels.profile.clone_from(&only.name);
    Ok(true)
}

fn describe(model: &Model) -> Value {
    json!({"id": model.name, "object": "model", "created": 0, "owned_by": "afterword"})
}
