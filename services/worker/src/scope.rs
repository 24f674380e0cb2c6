//! What a worker has for one profile. Models, keys and MCP servers are reached only through this.

use std::collections::BTreeMap;

use afterword_kit::ProfileName;
use futures::future::join_all;

use crate::{
    mcp::Servers,
    model::{Catalog, Endpoints, Models},
    options::ProfileOptions,
};

pub(crate) struct Scope {
    pub(crate) models: Models,
    pub(crate) servers: Servers,
}

pub(crate) struct Scopes {
    own: BTreeMap<ProfileName, Scope>,
    /// For a profile that has no settings of its own. It has no MCP server.
    shared: Scope,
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
                },
            )
        };
        Self {
            own: profiles.into_iter().map(scope).collect(),
            shared: Scope { models: Models::new(shared, &endpoints), servers: Servers::default() },
        }
    }

    pub(crate) fn of(&self, profile: &ProfileName) -> &Scope {
        self.own.get(profile).unwrap_or(&self.shared)
    }

    pub(crate) async fn stop_servers(&self) {
        join_all(self.own.values().map(|scope| scope.servers.stop())).await;
    }
}
