//! `afterword setup`: finds a model, tries it, and makes it the default in the settings file.
//!
//! It asks only what its flags leave open, and only at a terminal. Nothing is written until the model has answered.

mod listing;
mod questions;
mod sources;

use std::time::Duration;

use afterword_client::{
    Reason,
    v1::{ListModelsRequest, StopServerRequest},
};
use afterword_host::{
    Place,
    data_dir::DataDir,
    default_model::{Choice, Key, SettingsFile, Source},
    settings,
};
use afterword_worker::check_model;
use anyhow::{Result, bail};

use self::{
    listing::{KeyWanted, models_at, refusal},
    questions::Questions,
};
use crate::{
    args::Setup,
    connect::{dial, until_stopped},
    failure,
    failure::Failure,
    output,
};

const LISTING_PATIENCE: Duration = Duration::from_secs(20);

pub(crate) async fn run(place: &Place, args: Setup) -> Result<()> {
    let data_dir = settings::data_dir(place)?;
    let file = SettingsFile::read(settings::file_path(place, &data_dir))?;
    let questions = Questions::at_terminal().filter(|_| !args.no_input);
    let mut source = sources::choose(&args, &file, questions).await?;
    let choice = loop {
        let (error, questions) =
            match (try_one(source.clone(), &args, &file, questions).await, questions) {
                (Ok(choice), _) => break choice,
                (Err(error), Some(questions)) if !error.is::<std::io::Error>() => {
                    (error, questions)
                }
                (Err(error), _) if error.is::<KeyWanted>() => {
                    bail!(Failure::Run(format!(
                        "{error}; name the variable that holds the right one with --key-env"
                    )))
                }
                (Err(error), _) => return Err(error),
            };
        output::note(&failure::explain(&error));
        let key =
            error.is::<KeyWanted>().then(|| questions.secret("Key, to keep in the settings file"));
        match key.transpose()?.flatten() {
            Some(key) => source.key = Some(Key::Typed(key)),
            None if questions.confirm("Try again?")? => {
                source = sources::choose(&args, &file, Some(questions)).await?
            }
            None => bail!(Failure::Cancelled("nothing was written".into())),
        }
    };
    data_dir.create()?;
    let name = file.save_with(&choice)?;
    output::line(&format!("`{name}` is now the default model, in {}.", file.path().display()))?;
    for variable in settings::model_variables() {
        output::note(&format!(
            "warning: {variable} is set, and clashes with this model; unset it."
        ));
    }
    if file.overrides_model() {
        output::note(
            "warning: [profiles.default] chooses its own models there; set its `model` too.",
        );
    }
    renew_server(&data_dir).await
}

/// Whether a command would find no model, on the server that runs or on one that it would start.
pub(crate) async fn is_needed(place: &Place, server: Option<&str>) -> Result<bool> {
    let (data_dir, settings) = settings::load(place, &())?;
    Ok(server.is_none()
        && !settings.names_a_model()
        && match data_dir.announcement() {
            Some(running) => !has_models(&data_dir, &running.address).await?,
            None => true,
        })
}

async fn has_models(data_dir: &DataDir, address: &str) -> Result<bool> {
    let listed = dial(data_dir, address).await?.call(ListModelsRequest::default()).await?;
    Ok(!listed.models.is_empty())
}

async fn try_one(
    source: Source,
    args: &Setup,
    file: &SettingsFile,
    questions: Option<Questions>,
) -> Result<Choice> {
    let id = match &args.model {
        Some(id) => id.clone(),
        None => choose_model(&source, file, questions).await?,
    };
    let (review_mode, context_window) = (args.review_mode.clone(), args.context_window);
    let mut choice = Choice { source, id, review_mode, context_window };
    output::note(&format!("Trying `{}`, from {}…", choice.id, choice.source));
    let mut found = check_model(&choice.id, file.options(&choice)?).await;
    // Some servers refuse tools that a model cannot take, and others drop them without a word.
    let is_rejected =
        found.error.as_ref().is_some_and(|error| error.reason == Reason::ModelRejected.name());
    let is_toolless = choice.review_mode.is_none() && (is_rejected || found.ignores_tools);
    if is_toolless {
        choice.review_mode = Some("structured".to_owned());
        found = check_model(&choice.id, file.options(&choice)?).await;
    }
    if let Some(error) = found.error {
        return Err(refusal(error));
    }
    let window = found.model.unwrap_or_default().context_window;
    output::note(&format!("It answers, and its window is taken to be {window} tokens."));
    if is_toolless {
        output::note("It takes no tools, so it will learn by structured reviews.");
    }
    Ok(choice)
}

async fn choose_model(
    source: &Source,
    file: &SettingsFile,
    questions: Option<Questions>,
) -> Result<String> {
    let (models, questions) = match (models_at(source, file, LISTING_PATIENCE).await, questions) {
        (Ok(models), _) if models.len() == 1 => return Ok(models.concat()),
        (Ok(models), Some(questions)) => (models, questions),
        (Ok(models), None) if models.is_empty() => {
            bail!(Failure::NotFound(format!(
                "{source} lists no model; add one there, or name one with --model"
            )))
        }
        (Ok(models), None) => {
            models.iter().try_for_each(|model| output::line(model))?;
            bail!(Failure::Usage("there are several models; choose one of these with --model"))
        }
        (Err(error), _) if error.is::<KeyWanted>() => return Err(error),
        (Err(error), Some(questions)) => {
            output::note(&format!("Its models cannot be listed: {error}"));
            (Vec::new(), questions)
        }
        (Err(error), None) => {
            bail!("{error}; if it only has no list of models, name one with --model")
        }
    };
    Ok(questions.pick_or_name("Which model?", &models)?)
}

/// A server that a command started, and that has no model, can have no turn to lose. Any other is the user's to stop.
async fn renew_server(data_dir: &DataDir) -> Result<()> {
    let Some(running) = data_dir.announcement() else { return Ok(()) };
    let is_detached = data_dir.origin(&running).is_some_and(|origin| origin.is_detached);
    if is_detached && !has_models(data_dir, &running.address).await? {
        dial(data_dir, &running.address).await?.call(StopServerRequest::default()).await?;
        until_stopped(data_dir).await;
    } else {
        output::note("The running server does not have it yet; `afterword stop` ends that one.");
    }
    Ok(())
}
