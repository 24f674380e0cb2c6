//! What a worker has for one profile. Models, keys and MCP servers are reached only through this.

use std::{
    collections::BTreeMap,
    path::Path,
    sync::{Mutex, MutexGuard},
    time::Duration,
};

use afterword_kit::{Locked, ProfileName};
use afterword_proto::v1::McpServer;
use futures::future::join_all;
use hashlink::LinkedHashMap;

use crate::{
    history::SessionKey,
    mcp::{McpOptions, ServerOptions, Servers, Transport},
    model::{Catalog, Endpoints, Models},
    options::ProfileOptions,
    workspace::WorkspaceRules,
};

/// Sessions with MCP servers of their own. The one that was used longest ago loses those to another.
const MAX_HOSTS: usize = 32;
const STARTUP_TIMEOUT: Duration = Duration::from_secs(30);
const CALL_TIMEOUT: Duration = Duration::from_secs(300);

pub(crate) struct Scope {
    pub(crate) models: Models,
    pub(crate) servers: Servers,
    pub(crate) workspace: WorkspaceRules,
}

pub(crate) struct Scopes {
    own: BTreeMap<ProfileName, Scope>,
    /// For a profile that has no settings of its own. It has no MCP server.
    shared: Scope,
    /// Each with the instance of the session that they were given for.
    sessions_own: Mutex<LinkedHashMap<SessionKey, (String, Servers)>>,
}

impl Scopes {
    pub(crate) fn new(shared: Catalog, profiles: BTreeMap<ProfileName, ProfileOptions>) -> Self {
        let endpoints =
            Endpoints::new(profiles.values().map(|profile| &profile.catalog).chain([&shared]));
        let scope = |(name, options): (_, ProfileOptions)| {
            (
                name,
                Scope {
                    models: Models::new(options.catalog, &endpoints),
                    servers: Servers::new(options.mcp),
                    workspace: options.workspace,
                },
            )
        };
        Self {
            own: profiles.into_iter().map(scope).collect(),
            shared: Scope {
                models: Models::new(shared, &endpoints),
                servers: Servers::default(),
                workspace: WorkspaceRules::default(),
            },
            sessions_own: Mutex::default(),
        }
    }

    pub(crate) fn of(&self, profile: &ProfileName) -> &Scope {
        self.own.get(profile).unwrap_or(&self.shared)
    }

    pub(crate) fn servers_of(&self, session: &SessionKey, instance_id: &str) -> Servers {
        let profiles = &self.of(&session.0).servers;
        match self.sessions_own().to_back(session) {
            Some((instance, own)) if instance == instance_id => profiles.and(own),
            _ => profiles.clone(),
        }
    }

    /// Gives a session servers of its own, which start in `folder`.
    pub(crate) fn host(
        &self,
        session: SessionKey,
        instance_id: String,
        given: Vec<McpServer>,
        folder: &Path,
    ) {
        let options = |McpServer { name, command, args, env }| {
            let inherited = ["PATH", "HOME"]
                .into_iter()
                .filter_map(|name| Some((name.to_owned(), std::env::var(name).ok()?)));
            let transport = Transport::Stdio {
                command,
                args,
                env: inherited.chain(env).collect(),
                cwd: folder.to_owned(),
            };
            (
                name,
                ServerOptions {
                    transport,
                    startup_timeout: STARTUP_TIMEOUT,
                    call_timeout: CALL_TIMEOUT,
                    enabled_tools: None,
                    disabled_tools: Vec::new(),
                },
            )
        };
        let servers = Servers::new(McpOptions {
            servers: given.into_iter().map(options).collect(),
            ..McpOptions::default()
        });
        let mut hosts = self.sessions_own();
        hosts.insert(session, (instance_id, servers));
        if hosts.len() > MAX_HOSTS {
            hosts.pop_front();
        }
    }

    /// The servers of the sessions that are meant, by key and instance, end once no turn is using them.
    pub(crate) fn dismiss(&self, is_meant: impl Fn(&SessionKey, &str) -> bool) {
        self.sessions_own().retain(|session, (instance_id, _)| !is_meant(session, instance_id));
    }

    fn sessions_own(&self) -> MutexGuard<'_, LinkedHashMap<SessionKey, (String, Servers)>> {
        self.sessions_own.locked()
    }

    pub(crate) async fn stop_servers(&self) {
        let own = std::mem::take(&mut *self.sessions_own());
        join_all(own.values().map(|(_, servers)| servers.stop())).await;
        join_all(self.own.values().map(|scope| scope.servers.stop())).await;
    }
}
