//! A model as its endpoint last described it. A server may be restarted with another window at any time.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use afterword_kit::Locked;
use tokio::time::{Instant, timeout};

use super::{
    Dialect, Model, Provider, Served,
    survey::{BRIEFLY, Loading},
};
use crate::http::is_local;

/// How long a survey holds: of a server on this machine, of any other, and at first of one that did not answer.
const LOCAL: Duration = Duration::from_secs(60);
const REMOTE: Duration = Duration::from_secs(3600);
const UNANSWERED: Duration = Duration::from_secs(5);

pub(super) struct Latest {
    model: Mutex<Arc<Model>>,
    /// When the next survey is due. It is held during one, so that runs which start together share it.
    due: tokio::sync::Mutex<Due>,
    was_listed: AtomicBool,
}

struct Due {
    at: Instant,
    /// After the next one that fails in passing. It grows, since each may keep a run waiting.
    respite: Duration,
}

impl Latest {
    pub(super) fn new(model: Model) -> Self {
        Self {
            model: Mutex::new(model.into()),
            due: Due { at: Instant::now(), respite: UNANSWERED }.into(),
            was_listed: AtomicBool::new(false),
        }
    }

    pub(super) async fn for_use(&self) -> Arc<Model> {
        Box::pin(self.refresh(Loading::Wait)).await;
        self.known()
    }

    /// Many calls list the models, so only the first waits for a survey, and not for long.
    pub(super) async fn for_listing(&self) -> Arc<Model> {
        if !self.was_listed.swap(true, Ordering::Relaxed) {
            let _ = timeout(BRIEFLY, Box::pin(self.refresh(Loading::Leave))).await;
        }
        self.known()
    }

    pub(super) fn known(&self) -> Arc<Model> {
        Arc::clone(&self.model.locked())
    }

    async fn refresh(&self, loading: Loading) {
        let mut due = self.due.lock().await;
        let model = self.known();
        let options = &model.options;
        // The last two conditions are those under which the program that answers makes a difference.
        let has_news = options.context_window.is_none()
            || options.provider == Provider::Compatible
            || options.dialect == Dialect::Responses;
        if due.at > Instant::now() || !has_news || !options.provider.may_tell_windows() {
            return;
        }
        let holds_for = if is_local(&options.url) { LOCAL } else { REMOTE };
        let holds_for = match model.survey(loading).await {
            Ok(served) => {
                due.respite = UNANSWERED;
                let mut model = Model::clone(&model);
                let window = served.window.or(options.served.window);
                model.options.served = Served { window, ..served };
                *self.model.locked() = model.into();
                // A run may learn more.
                if window.is_none() && loading == Loading::Leave {
                    Duration::ZERO
                } else {
                    holds_for
                }
            }
            Err(failure) if failure.is_outage() => {
                let longer = holds_for.min(due.respite * 2);
                std::mem::replace(&mut due.respite, longer)
            }
            Err(_) => holds_for,
        };
        due.at = Instant::now() + holds_for;
    }
}
