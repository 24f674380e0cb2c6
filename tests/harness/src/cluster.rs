//! Two session nodes, two workers, and on PostgreSQL two replicas of the store, each a process.

use std::collections::BTreeMap;

use afterword_client::{Client, v1::GetClusterRequest};
use futures::future::join_all;
use tokio::net::TcpSocket;

use crate::{Api, Database, Process, SECRET, Setup, Stack, StoreProxy, request, reserve_port};

/// The bootstrap token of every cluster.
pub const TOKEN: &str = "an-admin-only-for-tests";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Member {
    Store(usize),
    Worker(usize),
    Node(usize),
}

pub struct Cluster {
    processes: BTreeMap<Member, Process>,
    ports: BTreeMap<Member, TcpSocket>,
    /// Each node's way to the store.
    pub proxies: Vec<StoreProxy>,
    pub stores: usize,
    /// The directory, the database and the model. It has no process of its own.
    pub stack: Stack,
}

impl Setup {
    pub async fn cluster(self) -> Cluster {
        let stack =
            self.set("cluster_secret", SECRET).set("bootstrap_token", TOKEN).prepare().await;
        let stores = if let Database::Sqlite = stack.database { 1 } else { 2 };
        let stages: [Vec<_>; 3] = [
            (0..stores).map(Member::Store).collect(),
            (0..2).map(Member::Worker).collect(),
            (0..2).map(Member::Node).collect(),
        ];
        let ports = stages.iter().flatten().map(|member| (*member, reserve_port())).collect();
        let mut cluster =
            Cluster { processes: BTreeMap::new(), ports, proxies: Vec::new(), stores, stack };
        for node in 0..2 {
            let proxy = StoreProxy::start(&cluster.address(Member::Store(node % stores))).await;
            cluster.proxies.push(proxy);
        }
        // The stores start together, and so race to migrate the new database.
        for members in stages {
            let processes = join_all(members.iter().map(|member| cluster.spawn(*member))).await;
            cluster.processes.extend(members.into_iter().zip(processes));
        }
        cluster
    }
}

impl Cluster {
    pub fn address(&self, member: Member) -> String {
        self.ports[&member].local_addr().unwrap().to_string()
    }

    pub fn process(&mut self, member: Member) -> &mut Process {
        self.processes.get_mut(&member).unwrap()
    }

    /// Kills it if it still runs, and starts it again at its address and under its name.
    pub async fn restart(&mut self, member: Member) {
        self.process(member).kill().await;
        let process = self.spawn(member).await;
        self.processes.insert(member, process);
    }

    /// The default profile at one node, as an admin.
    pub async fn api(&self, node: usize) -> Api {
        Api::new(Client::connect(&self.address(Member::Node(node)), Some(TOKEN)).await.unwrap())
    }

    /// The node that owns a session, as `api`'s says.
    pub async fn owner(api: &Api, session_id: &str) -> Option<usize> {
        let request = request!(GetClusterRequest { profile: &api.profile, session_id: session_id });
        let owner =
            api.client.admin().get_cluster(request).await.ok()?.into_inner().owners.pop()?;
        owner.node_name.strip_prefix("node-")?.parse().ok()
    }

    async fn spawn(&self, member: Member) -> Process {
        let mut command = self.stack.command(&["serve", "--listen", &self.address(member)]);
        match member {
            Member::Store(_) => command.arg("--role=transcript"),
            Member::Worker(number) => {
                let stores: Vec<_> = (0..self.stores)
                    .map(|n| self.address(Member::Store((n + number) % self.stores)))
                    .collect();
                command.args(["--role=worker", "--store", &stores.join(",")])
            }
            Member::Node(number) => {
                let (name, workers) =
                    (format!("node-{number}"), [0, 1].map(|n| self.address(Member::Worker(n))));
                command.args([
                    "--role=session",
                    "--data-dir",
                    &name,
                    "--workers",
                    &workers.join(","),
                ]);
                command
                    .args(["--store", &self.proxies[number].address])
                    .env("AFTERWORD_NODE_NAME", name)
            }
        };
        Process::spawn(command, self.stack.root().join(format!("{member:?}.log"))).await
    }
}
