//! Recall by meaning: the model's download, its vectors, and a change of models.

use afterword_embedder::{Embedder, Priority, Source};
use afterword_harness::{ModelHub, TinyModel};

use crate::prelude::*;

const TOPICS: [&str; 2] = ["vegetarian dinner", "fedora install"];

async fn with_folder(folder: &std::path::Path) -> Stack {
    TinyModel::new(&TOPICS).write(folder);
    setup().set("recall.model", folder.display()).start().await
}

async fn state(api: &Api) -> afterword_client::v1::Embedder {
    api.client.call(GetClusterRequest::default()).await.unwrap().store.unwrap().embedder.unwrap()
}

#[tokio::test]
async fn memories_and_messages_are_found_by_meaning_also_after_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    let mut stack = with_folder(folder.path()).await;
    let api = stack.api().await;
    api.put_memory("I am vegetarian.").await;
    api.import("s", &["It runs Fedora."]).await;
    api.until_embedded().await;
    assert_eq!(api.recall("dinner").await, ["I am vegetarian."]);

    stack.crash_and_restart().await;
    assert_eq!(stack.api().await.recall("install").await, ["It runs Fedora."]);
}

#[tokio::test]
async fn another_model_has_the_vectors_made_anew() {
    let folder = tempfile::tempdir().unwrap();
    let mut stack = with_folder(folder.path()).await;
    stack.api().await.put_memory("I am vegetarian.").await;
    stack.api().await.until_embedded().await;

    TinyModel::new(&["dinner", "supper vegetarian"]).write(folder.path());
    stack.crash_and_restart().await;
    let api = stack.api().await;
    assert_eq!(api.recall("dinner").await, [""; 0]);
    run(&stack, &["reindex", "--follow"]).await;
    assert_eq!(api.recall("supper").await, ["I am vegetarian."]);
    run(&stack, &["reindex"]).await;
    assert_eq!(api.recall("supper").await, ["I am vegetarian."]);
}

#[tokio::test]
async fn erasing_takes_the_vectors_too() {
    let folder = tempfile::tempdir().unwrap();
    let stack = with_folder(folder.path()).await;
    let api = stack.api().await;
    let (memory, chat) =
        (api.put_memory("I am vegetarian.").await, api.import("s", &["A dinner."]).await);
    api.until_embedded().await;
    know!(api, delete_memory, DeleteMemoryRequest { memory_id: memory.memory_id, erase: true })
        .unwrap();
    call!(chat, delete_session, DeleteSessionRequest {}).unwrap();

    assert_eq!(api.recall("dinner").await, [""; 0]);
    // The constraint fails if either table has a row.
    stack
        .tamper(
            "CREATE TABLE probe (row INTEGER CHECK (row = 0));
        INSERT INTO probe SELECT 1 FROM edit_vectors UNION ALL SELECT 1 FROM message_vectors",
        )
        .await;
}

#[tokio::test]
async fn a_download_blocks_nothing_and_goes_on_from_where_it_was_cut() {
    let hub = ModelHub::start(TinyModel::new(&TOPICS)).await;
    let mut stack =
        setup().set("recall.model", "tests/tiny").env("HF_ENDPOINT", &hub.url).start().await;
    let api = stack.api().await;
    assert_eq!(state(&api).await.state(), EmbedderState::Absent);
    api.put_memory("I am vegetarian.").await;
    eventually("half of the weights", async || {
        (hub.offsets().len() == 1 && (40..60).contains(&state(&api).await.percent)).then_some(())
    })
    .await;

    stack.chat("s").await.say("Hello").await;
    assert_eq!(api.recall("vegetarian").await, ["I am vegetarian."]);
    assert!(run(&stack, &["doctor"]).await.contains("tests/tiny is being downloaded"));
    assert!(stack.logs().contains("downloading the embedding model"));

    stack.crash_and_restart().await;
    let api = stack.api().await;
    api.until_embedded().await;
    assert_eq!(api.recall("dinner").await, ["I am vegetarian."]);
    assert!(matches!(hub.offsets()[..], [0, resumed] if resumed > 0));
}

#[tokio::test]
async fn offline_recall_is_by_words_and_doctor_says_why() {
    let stack = setup().set("recall.model", "tests/tiny").env("HF_HUB_OFFLINE", 1).start().await;
    let api = stack.api().await;
    api.put_memory("I am vegetarian.").await;
    eventually("the failure", async || {
        (state(&api).await.state() == EmbedderState::Failed).then_some(())
    })
    .await;
    let found = know!(api, recall, RecallRequest { query: "vegetarians" }).unwrap();
    assert_eq!((found.hits.len(), found.by_meaning, found.index_pending), (1, false, 0));
    assert!(run(&stack, &["doctor"]).await.contains("HF_HUB_OFFLINE"));
}

/// `tests/outside/embeddings.py` wrote the reference.
#[tokio::test]
#[ignore = "downloads two models"]
async fn real_models_give_the_vectors_of_sentence_transformers() {
    let reference: serde_json::Value =
        serde_json::from_str(include_str!("../outside/embeddings.json")).unwrap();
    for (name, texts) in reference.as_object().unwrap() {
        let cache = std::path::Path::new(&std::env::var("HF_HOME").unwrap()).join("hub");
        let endpoint =
            std::env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
        let repository = afterword_embedder::Repository::new(
            afterword_embedder::Hub { endpoint, cache, is_offline: false },
            name,
        );
        let model = Embedder::new(Source::Hub(repository.unwrap())).fetch().await.unwrap();
        for (text, start) in texts.as_object().unwrap() {
            let own = model.embed(text, Priority::Query).await.unwrap();
            let errors = start
                .as_array()
                .unwrap()
                .iter()
                .zip(own)
                .map(|(theirs, own)| (theirs.as_f64().unwrap() - f64::from(own)).abs());
            assert!(errors.fold(0.0, f64::max) < 1e-4, "{name}: {text}");
        }
        let stack = setup()
            .set("recall.model", name)
            .env("HF_HOME", std::env::var("HF_HOME").unwrap())
            .start()
            .await;
        let api = stack.api().await;
        for memory in
            ["I am allergic to peanuts.", "My laptop runs Fedora.", "My sister lives in Ghent."]
        {
            api.put_memory(memory).await;
        }
        api.until_embedded().await;
        let query = if name.contains("multilingual") {
            "Какие орехи мне нельзя есть?"
        } else {
            "Which snacks must I avoid?"
        };
        assert_eq!(api.recall(query).await[0], "I am allergic to peanuts.");
    }
}
