//! A whole Afterword for one test: its processes, its data and its model.

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
};

use afterword_client::Client;
use tempfile::TempDir;
use tokio::{net::TcpSocket, process::Command};

use crate::{Api, Chat, Database, Process, model::ScriptedModel};

/// The cluster secret of every stack.
pub const SECRET: &str = "only-for-tests-0123456789";

#[derive(Clone, Copy, Debug)]
pub enum Layout {
    OneProcess,
    /// A store, a session node and this many workers.
    Apart {
        workers: usize,
    },
}

/// A stack that has not started yet.
pub struct Setup {
    binary: PathBuf,
    layout: Layout,
    variables: Vec<(String, String)>,
    config: String,
}

impl Setup {
    pub fn new(binary: &str) -> Self {
        Self {
            binary: binary.into(),
            layout: Layout::OneProcess,
            variables: Vec::new(),
            config: String::new(),
        }
    }

    pub fn layout(self, layout: Layout) -> Self {
        Self { layout, ..self }
    }

    pub fn three_processes(self) -> Self {
        self.layout(Layout::Apart { workers: 1 })
    }

    /// Sets a setting, such as `limits.turn_steps`. The scripted model is `models.scripted`.
    pub fn set(self, key: &str, value: impl ToString) -> Self {
        self.env(&format!("AFTERWORD_{}", key.to_uppercase().replace('.', "__")), value)
    }

    pub fn env(mut self, name: &str, value: impl ToString) -> Self {
        self.variables.push((name.to_owned(), value.to_string()));
        self
    }

    /// Adds to the settings file. `MODEL` stands for the scripted model's origin.
    pub fn config(mut self, toml: &str) -> Self {
        self.config = format!("{}{toml}\n", self.config);
        self
    }

    /// Adds a model of this name, which the scripted one plays as that provider, with more of its table.
    pub fn provider(self, name: &str, more: &str) -> Self {
        let table =
            format!("[models.{name}]\nprovider = '{name}'\nurl = 'MODEL/{name}/v1'\n{more}");
        self.config(&table).set("model", "scripted")
    }

    /// Adds a model of this name, which the scripted one plays as OpenAI's Responses API, with more of its table.
    pub fn responses(self, name: &str, more: &str) -> Self {
        let reach = "provider = 'openai'\napi = 'responses'\nurl = 'MODEL/openai/v1'";
        self.config(&format!("[models.{name}]\n{reach}\n{more}")).set("model", "scripted")
    }

    /// Makes the directory, the database and the model, and starts no process.
    pub async fn prepare(self) -> Stack {
        let stack = Stack {
            processes: Vec::new(),
            ports: Vec::new(),
            model: ScriptedModel::start().await,
            database: Database::create().await,
            setup: self,
            root: tempfile::tempdir().unwrap(),
        };
        if !stack.setup.config.is_empty() {
            let origin = stack.model.url().trim_end_matches("/v1");
            std::fs::write(stack.config_file(), stack.setup.config.replace("MODEL", origin))
                .unwrap();
        }
        stack
    }

    pub async fn start(self) -> Stack {
        let mut stack = self.prepare().await;
        let count = match stack.setup.layout {
            Layout::OneProcess => 1,
            Layout::Apart { workers } => workers + 2,
        };
        stack.ports = (0..count).map(|_| reserve_port()).collect();
        for place in 0..count {
            let process = stack.spawn(place).await;
            stack.processes.push(process);
        }
        stack
    }
}

pub struct Stack {
    /// The store first and the session node last, with the workers between.
    processes: Vec<Process>,
    ports: Vec<TcpSocket>,
    pub model: ScriptedModel,
    pub database: Database,
    setup: Setup,
    root: TempDir,
}

impl Stack {
    pub fn root(&self) -> &Path {
        self.root.path()
    }

    pub fn config_file(&self) -> PathBuf {
        self.root().join("settings.toml")
    }

    pub fn data_dir(&self) -> PathBuf {
        self.root().join("data")
    }

    /// The binary, with this stack's settings and none from the developer's environment.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.setup.binary);
        command.args(args).env_clear().current_dir(self.root()).kill_on_drop(true).envs([
            ("HOME", self.root().to_str().unwrap()),
            ("AFTERWORD_DATA_DIR", self.data_dir().to_str().unwrap()),
            ("AFTERWORD_LISTEN", "127.0.0.1:0"),
            ("AFTERWORD_LOG", "info,afterword=debug"),
            // Each of these is a model request at a moment that no script can foresee.
            ("AFTERWORD_AUTO_TITLE", "false"),
            ("AFTERWORD_LEARNING__SECOND_OPINION", "false"),
            ("AFTERWORD_LEARNING__REVIEW_EVERY_TURNS", "0"),
            ("AFTERWORD_LEARNING__REVIEW_EVERY_TOOL_STEPS", "0"),
            ("AFTERWORD_LEARNING__REVIEW_AFTER_QUIET_SECS", "0"),
            // No test downloads a model unless it asks to.
            ("AFTERWORD_RECALL__MODEL", "none"),
            ("AFTERWORD_MODELS__SCRIPTED__URL", self.model.url()),
        ]);
        if let Database::Postgres(url) = &self.database {
            command.env("AFTERWORD_DATABASE_URL", url.as_str());
        }
        if !self.setup.config.is_empty() {
            command.env("AFTERWORD_CONFIG", self.config_file());
        }
        command.envs(self.setup.variables.iter().cloned());
        command
    }

    pub fn token(&self) -> String {
        std::fs::read_to_string(self.data_dir().join("token")).unwrap().trim().to_owned()
    }

    pub fn address(&self) -> &str {
        &self.processes.last().unwrap().address
    }

    /// The default profile, over a new connection.
    pub async fn api(&self) -> Api {
        Api::new(Client::connect(self.address(), Some(&self.token())).await.unwrap())
    }

    /// A new session in the default profile.
    pub async fn chat(&self, session_id: &str) -> Chat {
        self.api().await.create(session_id).await
    }

    pub fn session_node(&mut self) -> &mut Process {
        self.processes.last_mut().unwrap()
    }

    pub fn store(&mut self) -> &mut Process {
        &mut self.processes[0]
    }

    pub fn worker(&mut self, number: usize) -> &mut Process {
        let place = if self.processes.len() == 1 { 0 } else { number + 1 };
        &mut self.processes[place]
    }

    pub fn logs(&self) -> String {
        self.processes.iter().map(Process::log).collect()
    }

    /// Kills every process that still runs with `kill -9`, and starts them all again.
    pub async fn crash_and_restart(&mut self) {
        for process in self.processes.iter_mut().rev() {
            process.kill().await;
        }
        for place in 0..self.processes.len() {
            self.replace(place).await;
        }
    }

    /// Another session node on this stack's store.
    pub async fn second_node(&mut self, node_name: &str, worker: &str) -> (Process, Api) {
        let store = self.store().address.clone();
        let mut command =
            self.command(&["serve", "--role=session", "--no-auth", "--data-dir=second"]);
        command.args(["--store", &store, "--workers", worker]);
        command.env("AFTERWORD_CLUSTER_SECRET", SECRET).env("AFTERWORD_NODE_NAME", node_name);
        let process = Process::spawn(command, self.root().join("second.log")).await;
        let api = Api::new(Client::connect(&process.address, None).await.unwrap());
        (process, api)
    }

    pub async fn replace_store(&mut self) {
        self.replace(0).await;
    }

    pub async fn replace_session_node(&mut self) {
        self.replace(self.processes.len() - 1).await;
    }

    pub async fn replace_worker(&mut self, number: usize) {
        self.replace(number + 1).await;
    }

    /// Runs a statement on the default profile's data, behind the store's back.
    pub async fn tamper(&self, sql: &str) {
        self.database.execute(&self.data_dir().join("profiles/default.db"), sql).await;
    }

    /// Runs a statement where the leases are.
    pub async fn tamper_with_control(&self, sql: &str) {
        self.database.execute(&self.data_dir().join("control.db"), sql).await;
    }

    /// Whether these bytes are anywhere in the store: in its files, or on PostgreSQL in any row.
    pub async fn stores(&self, text: &str) -> bool {
        self.stores_any(&[text]).await.is_some()
    }

    /// One of these that it stores.
    pub async fn stores_any(&self, texts: &[impl AsRef<str>]) -> Option<String> {
        self.database.find(&self.data_dir(), texts).await
    }

    async fn replace(&mut self, place: usize) {
        self.processes[place].kill().await;
        self.processes[place] = self.spawn(place).await;
    }

    async fn spawn(&self, place: usize) -> Process {
        let address = |port: &TcpSocket| port.local_addr().unwrap().to_string();
        let mut command = self.command(&["serve", "--listen", &address(&self.ports[place])]);
        if let [store, workers @ .., _] = &self.ports[..] {
            command.env("AFTERWORD_CLUSTER_SECRET", SECRET);
            let workers = workers.iter().map(address).collect::<Vec<_>>();
            let (store, listed) = (address(store), workers.join(","));
            match place {
                0 => command.args(["--role", "transcript"]),
                _ if place <= workers.len() => {
                    command.args(["--role", "worker", "--store", &store])
                }
                _ => command.args(["--role", "session", "--store", &store, "--workers", &listed]),
            };
        }
        Process::spawn(command, self.root().join(format!("process-{place}.log"))).await
    }
}

/// A socket that is bound and never listens. While it lives Linux gives its port to nobody else,
/// and yet a server may bind it, so a process can be replaced at its old address while other tests run.
pub fn reserve_port() -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(SocketAddr::from((Ipv4Addr::LOCALHOST, 0))).unwrap();
    socket
}
