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
use afterword_proto::v1::{
    ListMessagesRequest, ListModelsRequest, ListProfilesRequest, Model, Role,
};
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

const NOT_STORED: &str = "This was taken for an app's own request, as for a title, and is not stored; send `store: true` to keep it.";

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
    let is_guessed = question.store.is_none()
        && !labels.is_task
        && seems_an_apps_own(&caller, &mut labels, &question).await?;
    labels.is_task |= is_guessed;
    let is_stored = question.store != Some(false) && !labels.is_task && !labels.is_temporary;
    if question.has_new_images() || !is_stored && question.model.is_empty() {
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
            Some(model) if !is_stored => question.model = model.name,
            _ => {}
        }
    }

    let reply = loop {
        let begun = match is_stored {
            true => Box::pin(turn::start(&caller, &labels, &question, session_id))
                .await
                .map(|turn| pieces::of_turn(&caller, &labels, turn, &address, &question)),
            false => Box::pin(pieces::of_completion(&caller, &labels, &question)).await,
        };
        match begun {
            Ok(reply) => break reply,
            Err(failure) => take_own_profile(&caller, &mut labels, failure).await?,
        }
    };
    answer::respond(if is_guessed { reply.with_warning(NOT_STORED) } else { reply }, &question)
        .await
}

async fn seems_an_apps_own(
    caller: &Caller,
    labels: &mut Labels,
    question: &Question,
) -> Result<bool, Failure> {
    let is_marked = housekeeping::is_in(question);
    if is_marked || !housekeeping::may_be_about_a_chat(labels, question) {
        return Ok(is_marked);
    }
    // It is the chat's own only if it is the first prompt. An edit of that is stored with the chat's next request.
    let session_id = labels.name.as_ref().map(|name| name.session_id.clone()).unwrap_or_default();
    let opening = loop {
        let (profile, session_id) = (labels.profile.clone(), session_id.clone());
        let request =
            ListMessagesRequest { profile, session_id, page_size: 2, ..Default::default() };
        match caller.sessions().list_messages(request).await.map_err(Failure::from) {
            Ok(page) => break page.into_inner().messages,
            Err(failure) if failure.reason == Some(Reason::SessionNotFound) => return Ok(false),
            Err(failure) => take_own_profile(caller, labels, failure).await?,
        }
    };
    let first = opening.iter().find(|message| message.role() == Role::User);
    Ok(first.is_some_and(|first| first.text.trim() != question.prompt.text.trim()))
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
    let _room = caller.room(is_large).await;
    let (max_bytes, is_from_open_webui) =
        (caller.gateway.max_request_bytes, labels.is_from_open_webui());
    let given = body::read(given, body::json_limit(max_bytes)).await?;
    body::convert(given.len(), move || {
        body::require_few_values(&given, max_bytes)?;
        Question::parse(&given, is_from_open_webui)
    })
    .await?
}

async fn own_models(caller: &Caller, labels: &mut Labels) -> Result<Vec<Model>, Failure> {
    loop {
        match caller
            .sessions()
            .list_models(ListModelsRequest { profile: labels.profile.clone() })
            .await
        {
            Ok(listed) => return Ok(listed.into_inner().models),
            Err(status) => take_own_profile(caller, labels, status.into()).await?,
        }
    }
}

/// Most clients can send no header of ours. So if `default` is refused, a token of one profile stands for that. Any
/// other failure is given back.
async fn take_own_profile(
    caller: &Caller,
    labels: &mut Labels,
    failure: Failure,
) -> Result<(), Failure> {
    if failure.reason != Some(Reason::TokenScope) || !labels.profile.is_empty() {
        return Err(failure);
    }
    let own = caller
        .profiles()
        .list_profiles(ListProfilesRequest::default())
        .await?
        .into_inner()
        .profiles;
    let [only] = &own[..] else { return Err(failure) };
    labels.profile.clone_from(&only.name);
    Ok(())
}

fn describe(model: &Model) -> Value {
    json!({"id": model.name, "object": "model", "created": 0, "owned_by": "afterword"})
}
