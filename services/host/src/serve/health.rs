//! The process's health, as gRPC's health service and `/health` give it.

use std::sync::{Arc, Mutex, MutexGuard};

use afterword_kit::Locked;
use tonic_health::{
    ServingStatus,
    pb::health_server::HealthServer,
    server::{HealthReporter, HealthService},
};

pub(super) const STOPPING: &str = "it is shutting down";

#[derive(Clone)]
pub struct Health {
    reporter: HealthReporter,
    state: Arc<Mutex<State>>,
}

struct State {
    problem: Option<String>,
    /// The empty name stands for the whole server.
    services: Vec<&'static str>,
}

impl Default for Health {
    fn default() -> Self {
        let state = State {
            problem: Some("it is starting; if that lasts, its log says what it waits for".into()),
            services: vec![""],
        };
        Self { reporter: HealthReporter::new(), state: Arc::new(Mutex::new(state)) }
    }
}

impl Health {
    /// A gRPC service that also answers for these names.
    pub(super) async fn service(&self, services: &[&'static str]) -> HealthServer<HealthService> {
        self.state().services.extend(services);
        self.publish().await;
        HealthServer::new(HealthService::from_health_reporter(self.reporter.clone()))
    }

    pub(super) fn problem(&self) -> Option<String> {
        self.state().problem.clone()
    }

    pub(super) async fn report(&self, problem: Option<String>) {
        let before = std::mem::replace(&mut self.state().problem, problem.clone());
        if before.is_some() != problem.is_some() {
            self.publish().await;
        }
        match problem {
            Some(problem) if problem == STOPPING => tracing::info!("shutting down"),
            Some(problem) if before.as_ref() != Some(&problem) => {
                tracing::warn!(problem, "not healthy")
            }
            None if before.is_some() => tracing::info!("healthy"),
            Some(_) | None => {}
        }
    }

    async fn publish(&self) {
        let (is_healthy, services) = (self.problem().is_none(), self.state().services.clone());
        metrics::gauge!("afterword_healthy").set(u8::from(is_healthy));
        let status = if is_healthy { ServingStatus::Serving } else { ServingStatus::NotServing };
        for service in services {
            self.reporter.set_service_status(service, status).await;
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.locked()
    }
}
