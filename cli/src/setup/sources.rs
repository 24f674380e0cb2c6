//! Where models can be had: at a provider whose key is in the environment, from a server on this machine, or
//! where the settings have one already.

use std::time::Duration;

use afterword_host::{
    default_model::{Key, SettingsFile, Source, has_key, provider_named},
    settings::provider_by_name,
};
use afterword_worker::Provider;
use anyhow::{Result, bail};
use futures::future::join_all;

use super::{listing::models_at, questions::Questions};
use crate::{args::Setup, failure::Failure, output};

/// A server on this machine answers at once, or is not there.
const LOCAL_PATIENCE: Duration = Duration::from_secs(2);

pub(super) async fn choose(
    args: &Setup,
    file: &SettingsFile,
    questions: Option<Questions>,
) -> Result<Source> {
    let mut source =
        match (args.provider.as_deref().map(provider_named).transpose()?, &args.model_url) {
            (provider, Some(url)) => {
                Source { provider, url: Some(url.clone()), ..Source::default() }
            }
            (Some(provider), None) => Source::of(provider)?,
            (None, None) => pick(args.model.as_deref(), file, questions).await?,
        };
    // What the file says of that very place still holds.
    let known = file.sources().into_iter().find(|known| known.is_at(&source)).unwrap_or_default();
    source.provider = source.provider.or(known.provider);
    source.api = args.model_api.clone().or(known.api.filter(|_| source.provider == known.provider));
    source.key = args.key_env.clone().map(Key::Variable).or(source.key).or(known.key);
    if let Some((variable, questions)) = source.missing_variable().zip(questions) {
        output::note(&format!(
            "{variable} is not set. A key that you give here is kept in the settings file."
        ));
        source.key = questions.secret("Key")?.map(Key::Typed);
    }
    Ok(source)
}

async fn pick(
    model: Option<&str>,
    file: &SettingsFile,
    questions: Option<Questions>,
) -> Result<Source> {
    let mut found = find(model, file).await?;
    let questions = match (found.len(), questions) {
        (1, None) => return Ok(found.remove(0)),
        (1, Some(_)) if model.is_some() => return Ok(found.remove(0)),
        (_, Some(questions)) => questions,
        (0, None) => {
            let keys =
                Provider::HOSTED.map(|provider| provider.preset().key_variable.unwrap_or_default());
            let wanted = model.map_or("a model".into(), |model| format!("`{model}`"));
            bail!(Failure::NotFound(format!(
                "found no way to {wanted}; start Ollama or llama.cpp, set one of {}, or give --provider or --model-url",
                keys.join(", ")
            )))
        }
        (_, None) => {
            found.iter().try_for_each(|source| output::line(&source.to_string()))?;
            bail!(Failure::Usage(
                "there are several providers; choose one of these with --provider"
            ))
        }
    };
    let mut labels: Vec<_> = found.iter().map(Source::to_string).collect();
    labels.extend([
        "A provider, with a key that I type".into(),
        "A server, at a URL that I type".into(),
    ]);
    match questions.pick("Where is the model?", &labels)? {
        place if place < found.len() => Ok(found.remove(place)),
        place if place == found.len() => {
            let names = Provider::HOSTED.map(|provider| provider.preset().name.to_owned());
            Source::of(Provider::HOSTED[questions.pick("Which provider?", &names)?])
        }
        _ => {
            let url = questions.parsed("Its base URL, such as http://127.0.0.1:8080/v1")?;
            let key = questions.secret("Its key, if it needs one")?.map(Key::Typed);
            Ok(Source { url: Some(url), key, ..Source::default() })
        }
    }
}

/// With a `model`, only those that seem to have it. No hosted provider is contacted before it is chosen.
async fn find(model: Option<&str>, file: &SettingsFile) -> Result<Vec<Source>> {
    let suits =
        |provider: &Provider| model.is_none_or(|model| provider_by_name(model) == *provider);
    let running = async |source: Source| {
        let models = models_at(&source, file, LOCAL_PATIENCE).await.ok()?;
        let is_wanted = |listed: &String| {
            model.is_none_or(|model| listed.trim_end_matches(":latest") == model || listed == model)
        };
        (model.is_none() || models.iter().any(is_wanted)).then_some(source)
    };
    let local = [Source::of(Provider::Ollama)?, Source::of(Provider::LlamaCpp)?];
    let local: Vec<_> = join_all(local.map(running)).await.into_iter().flatten().collect();
    // Any name may be OpenAI's, so one that a server here lists is that server's.
    if model.is_some() && !local.is_empty() {
        return Ok(local);
    }
    let hosted = Provider::HOSTED.into_iter().filter(has_key).filter(suits).map(Source::of);
    let mut found: Vec<Source> = hosted.chain(local.into_iter().map(Ok)).collect::<Result<_>>()?;
    if model.is_none() || found.is_empty() {
        for known in file.sources().into_iter().rev() {
            found.retain(|other| !other.is_at(&known));
            found.insert(0, known);
        }
    }
    Ok(found)
}
