//! The server under measurement: its data, its processes, and connections to them.
//!
//! Settings are the defaults, except that titles, automatic reviews and the embedder are off and the context window is wide.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::Stdio,
};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};
use tonic::{service::interceptor::InterceptedService, transport::Endpoint};
use uuid::Uuid;

use crate::{
    frontend::{Bearer, Frontend, Link},
    meter::Processes,
    model::{CONTEXT_WINDOW, Model},
};

/// A server's data and settings, which outlast its processes.
pub(crate) struct Site {
    binary: PathBuf,
    model_url: String,
    database_url: Option<String>,
    cluster_secret: String,
    /// More settings, as variables.
    pub(crate) settings: Vec<(String, String)>,
    root: TempDir,
}

impl Site {
    pub(crate) async fn create(
        binary: &Path,
        scratch: &Path,
        postgres: Option<&str>,
        model: &Model,
    ) -> Result<Self> {
        let mut database_url = None;
        if let Some(url) = postgres {
            let name = format!("bench_{}", Uuid::now_v7().simple());
            psql(url, &format!("CREATE DATABASE {name}")).await?;
            let (server, _) = url.rsplit_once('/').context("the URL names no database")?;
            database_url = Some(format!("{server}/{name}"));
        }
        Ok(Self {
            binary: binary.into(),
            model_url: model.url(),
            database_url,
            cluster_secret: Uuid::now_v7().to_string(),
            settings: Vec::new(),
            root: tempfile::tempdir_in(scratch)?,
        })
    }

    /// With the default model, which is downloaded into the developer's cache if need be.
    pub(crate) fn with_embedder(mut self) -> Result<Self> {
        let is_passed_on = |name: &str| {
            name.starts_with("HF_")
                || name.starts_with("SSL_CERT_")
                || name.to_lowercase().ends_with("_proxy")
        };
        let home = std::env::home_dir().context("no home directory")?.join(".cache/huggingface");
        self.settings.extend([
            ("AFTERWORD_RECALL__MODEL".into(), "all-MiniLM-L6-v2".into()),
            ("HF_HOME".into(), home.display().to_string()),
        ]);
        self.settings.extend(std::env::vars().filter(|(name, _)| is_passed_on(name)));
        Ok(self)
    }

    /// One process on SQLite. On PostgreSQL three, each started when the one before it listens.
    pub(crate) async fn start(self) -> Result<Server> {
        let mut server = Server { children: Vec::new(), address: String::new(), site: self };
        if server.site.database_url.is_none() {
            server.spawn(&[]).await?;
        } else {
            let store = server.spawn(&["--role=transcript"]).await?;
            let worker = server.spawn(&["--role=worker", "--store", &store]).await?;
            server.spawn(&["--role=session", "--store", &store, "--workers", &worker]).await?;
        }
        Ok(server)
    }

    pub(crate) async fn start_store(self) -> Result<Server> {
        let mut server = Server { children: Vec::new(), address: String::new(), site: self };
        server.spawn(&["--role=transcript"]).await?;
        Ok(server)
    }

    /// Keeps autovacuum from the tables that a search reads.
    pub(crate) async fn put_off_analysis(&self) -> Result<()> {
        let Some(url) = &self.database_url else { return Ok(()) };
        let off = |table| format!("ALTER TABLE {table} SET (autovacuum_enabled = off);");
        psql(url, &["sessions", "messages", "message_terms"].map(off).concat()).await.map(drop)
    }

    /// Has PostgreSQL gather its statistics now, and not whenever autovacuum next comes by.
    pub(crate) async fn analyze(&self) -> Result<()> {
        let Some(url) = &self.database_url else { return Ok(()) };
        psql(url, "ANALYZE").await.map(drop)
    }

    /// The size of the profile's files, or of the tables and indexes in PostgreSQL.
    pub(crate) async fn stored_bytes(&self) -> Result<f64> {
        let Some(url) = &self.database_url else { return self.profile_bytes("") };
        let sum = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables";
        Ok(psql(url, sum).await?.trim().parse()?)
    }

    /// The size of the profile's files whose names end so.
    pub(crate) fn profile_bytes(&self, ending: &str) -> Result<f64> {
        let mut bytes = 0;
        for file in fs::read_dir(self.data_dir().join("profiles"))? {
            let file = file?;
            if file.file_name().to_string_lossy().ends_with(ending) {
                bytes += file.metadata()?.len();
            }
        }
        Ok(bytes as f64)
    }

    pub(crate) fn profile_file(&self) -> PathBuf {
        self.data_dir().join("profiles/default.db")
    }

    fn data_dir(&self) -> PathBuf {
        self.root.path().join("data")
    }

    fn log(&self) -> PathBuf {
        self.root.path().join("log")
    }

    fn command(&self, role: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(["serve", "--listen=127.0.0.1:0"]).args(role).env_clear();
        command.env("HOME", self.root.path()).env("AFTERWORD_DATA_DIR", self.data_dir()).envs([
            ("AFTERWORD_AUTO_TITLE", "false"),
            ("AFTERWORD_LEARNING__SECOND_OPINION", "false"),
            ("AFTERWORD_LEARNING__REVIEW_EVERY_TURNS", "0"),
            ("AFTERWORD_LEARNING__REVIEW_EVERY_TOOL_STEPS", "0"),
            ("AFTERWORD_LEARNING__REVIEW_AFTER_QUIET_SECS", "0"),
            ("AFTERWORD_RECALL__MODEL", "none"),
            ("AFTERWORD_MODELS__INSTANT__URL", &self.model_url),
            ("AFTERWORD_MODELS__INSTANT__CONTEXT_WINDOW", &CONTEXT_WINDOW.to_string()),
        ]);
        command.envs(self.database_url.iter().map(|url| ("AFTERWORD_DATABASE_URL", url)));
        command.envs(self.settings.iter().cloned());
        if !role.is_empty() {
            command.env("AFTERWORD_CLUSTER_SECRET", &self.cluster_secret);
        }
        command
    }
}

/// Its processes are killed when it is dropped.
pub(crate) struct Server {
    children: Vec<Child>,
    /// That of the last process.
    address: String,
    pub(crate) site: Site,
}

impl Server {
    pub(crate) fn processes(&self) -> Processes {
        Processes(self.children.iter().filter_map(Child::id).collect())
    }

    /// A client command that reaches it.
    pub(crate) fn client(&self) -> Command {
        let mut command = Command::new(&self.site.binary);
        command.env_clear().env("AFTERWORD_DATA_DIR", self.site.data_dir());
        command.env("AFTERWORD_SERVER", &self.address).kill_on_drop(true);
        command
    }

    /// A new connection to the public port.
    pub(crate) async fn connect(&self) -> Result<Frontend> {
        Ok(Frontend::new(self.link(&self.token()?).await?))
    }

    pub(crate) fn token(&self) -> Result<String> {
        Ok(fs::read_to_string(self.site.data_dir().join("token"))?.trim().to_owned())
    }

    pub(crate) fn address(&self) -> &str {
        &self.address
    }

    /// A new connection to a store that runs alone.
    pub(crate) async fn connect_as_service(&self) -> Result<Link> {
        self.link(&self.site.cluster_secret).await
    }

    /// A clean shutdown.
    pub(crate) async fn stop(mut self) -> Result<Site> {
        while let Some(mut child) = self.children.pop() {
            let id = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
            kill_process(id.context("the server has ended")?, Signal::TERM)?;
            let status = child.wait().await?;
            ensure!(status.success(), "the server ended with {status}: {}", read(&self.site.log()));
        }
        Ok(self.site)
    }

    async fn spawn(&mut self, role: &[&str]) -> Result<String> {
        let log = File::options().create(true).append(true).open(self.site.log())?;
        let mut command = self.site.command(role);
        let mut child = command.stdout(Stdio::piped()).stderr(log).kill_on_drop(true).spawn()?;
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().context("no pipe")?).read_line(&mut line).await?;
        let address = line.trim().strip_prefix("listening on ");
        self.address = address
            .with_context(|| format!("the server did not start: {}", read(&self.site.log())))?
            .to_owned();
        self.children.push(child);
        Ok(self.address.clone())
    }

    async fn link(&self, secret: &str) -> Result<Link> {
        let endpoint = Endpoint::from_shared(format!("http://{}", self.address))?
            .tcp_nodelay(true)
            .initial_stream_window_size(8 << 20)
            .initial_connection_window_size(64 << 20);
        let bearer = Bearer(format!("Bearer {secret}").try_into()?);
        Ok(InterceptedService::new(endpoint.connect().await?, bearer))
    }
}

fn read(log: &Path) -> String {
    fs::read_to_string(log).unwrap_or_default()
}

async fn psql(url: &str, statement: &str) -> Result<String> {
    let mut command = Command::new("psql");
    command.args(["--no-psqlrc", "--tuples-only", "--command", statement, url]);
    let output = command.output().await.context("running psql")?;
    ensure!(output.status.success(), "psql: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}
