//! Other programs' lists of MCP servers, and what a child is started with.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;

use crate::{
    mcp::{offered, result_of},
    prelude::*,
};

/// A folder for configs, and a server that has the tools `read` and `drop`.
struct Project {
    folder: tempfile::TempDir,
    server: ToolServer,
}

impl Project {
    async fn new() -> Self {
        let server = ToolServer::start().await;
        server.offer(&["read", "drop"]);
        Self { folder: tempfile::tempdir().unwrap(), server }
    }

    fn root(&self) -> PathBuf {
        self.folder.path().canonicalize().unwrap()
    }

    /// The server as a child, with more keys.
    fn child(&self, more: Value) -> Value {
        let mut entry = json!({"command": "/bin/bash", "args": self.server.args()});
        entry.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        entry
    }

    fn write(&self, path: &str, text: impl ToString) {
        let path = self.root().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text.to_string()).unwrap();
    }

    /// Writes the file, and makes it the default profile's `mcp_config`.
    fn with(&self, path: &str, text: impl ToString) -> Setup {
        self.write(path, text);
        let file = self.root().join(path);
        setup().config(&format!("[profiles.default]\nmcp_config = '{}'", file.display()))
    }
}

/// A stack that has had one turn, and so has started its servers.
async fn used(setup: Setup) -> Stack {
    let stack = setup.start().await;
    stack.chat("first").await.say("hi").await;
    stack
}

fn of_child(server: &ToolServer, file: &str) -> PathBuf {
    format!("/proc/{}/{file}", server.children().last().unwrap()).into()
}

fn variable(server: &ToolServer, name: &str) -> Option<String> {
    let all = fs::read_to_string(of_child(server, "environ")).unwrap();
    all.split('\0').find_map(|entry| Some(entry.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
}

fn working_directory(server: &ToolServer) -> PathBuf {
    fs::read_link(of_child(server, "cwd")).unwrap()
}

#[tokio::test]
async fn servers_load_from_wherever_a_program_keeps_them() {
    let project = Project::new().await;
    let kit = json!({"kit": project.child(json!({"timeout_secs": "20"}))});
    project.write("servers/list.json", &kit);
    let codex = format!(
        "model = 'x'\n[mcp_servers.kit]\ncommand = '/bin/bash'\nargs = {}\nstartup_timeout_sec = 600\n[mcp_servers.kit.tools.read]\napproval_mode = 'approve'",
        project.server.args()
    );
    let claude = json!({"history": "HALF", "projects": {project.root().to_str().unwrap(): {"mcpServers": kit}}});
    for (path, text) in [
        ("claude_desktop_config.json", json!({"mcpServers": kit, "preferences": {}}).to_string()),
        (".claude.json", claude.to_string().replace("HALF", r"\ud83d")),
        (".mcp.json", kit.to_string()),
        (".claude-plugin/plugin.json", json!({"mcpServers": "./servers/list.json"}).to_string()),
        (".vscode/mcp.json", json!({"servers": kit, "inputs": []}).to_string()),
        (".vscode/settings.json", json!({"mcp": {"servers": kit}}).to_string()),
        (".codex/config.toml", codex),
    ] {
        let stack = used(project.with(path, text)).await;
        assert_eq!(offered(&stack), ["kit__drop", "kit__read"], "{path}");
        assert_eq!(working_directory(&project.server), project.root(), "{path}");
    }
}

#[tokio::test]
async fn a_file_gives_the_same_servers_however_it_was_saved() {
    let project = Project::new().await;
    let (kit, args) = (project.child(json!({"excludeTools": ["drop"]})), project.server.args());
    for (path, text) in [
        (
            "mcp.json",
            format!(
                "// mine\n{{\"mcpServers\": {{\n\"_note\": \"x\", /* a */ \"kit\": {kit},\n}},}}\n"
            ),
        ),
        (
            "config.toml",
            format!(
                "# mine\n[mcp_servers.kit]\ncommand = '/bin/bash'\nargs = {args}\ndisabled_tools = [\n'drop', # no\n]\n"
            ),
        ),
    ] {
        let stack =
            project.with(path, format!("\u{feff}{}", text.replace('\n', "\r\n"))).start().await;
        assert_eq!(warnings(&stack.chat("s").await.say("hi").await), [], "{path}");
        assert_eq!(offered(&stack), ["kit__read"], "{path}");
    }
}

#[tokio::test]
async fn a_tool_that_its_entry_forbids_is_neither_offered_nor_run() {
    let project = Project::new().await;
    for keys in [
        json!({"excludeTools": ["drop"]}),
        json!({"includeTools": ["read"]}),
        json!({"includeTools": ["read", "drop"], "excludeTools": ["drop"], "disabledTools": []}),
        json!({"enabled_tools": ["read"]}),
        json!({"allowedTools": ["read"]}),
        json!({"tools": ["read"]}),
    ] {
        let file = json!({"mcpServers": {"kit": project.child(keys.clone())}});
        let stack = project.with("settings.json", file).config(ALLOW_ALL).start().await;
        assert!(result_of(&stack, &stack.chat("s").await, "drop").await.failed, "{keys}");
        assert_eq!(offered(&stack), ["kit__read"], "{keys}");
    }
    assert_eq!(project.server.calls(), [""; 0]);
}

#[tokio::test]
async fn what_gemini_forbids_away_from_an_entry_is_not_offered() {
    let project = Project::new().await;
    let kit = project.child(json!({}));
    let file = json!({
        "mcpServers": {"kit": kit, "excluded": kit, "unlisted": kit},
        "mcp": {"allowed": ["kit", "excluded"], "excluded": ["excluded"]},
        "tools": {"exclude": ["mcp_kit_drop"]},
    });
    assert_eq!(offered(&used(project.with(".gemini/settings.json", file)).await), ["kit__read"]);
}

#[tokio::test]
async fn what_claude_codes_settings_deny_is_not_offered() {
    let project = Project::new().await;
    let kit = project.child(json!({}));
    project.server.offer(&["read", "admin.drop"]);
    let deny = json!({"permissions": {"deny": ["Bash", "mcp__kit__admin_drop", "mcp__denied"]}});
    project.write(".claude/settings.json", deny);
    project.write(".claude/settings.local.json", json!({"disabledMcpjsonServers": ["off"]}));
    let file = json!({"mcpServers": {"kit": kit, "denied": kit, "off": kit}});
    assert_eq!(offered(&used(project.with(".mcp.json", file)).await), ["kit__read"]);
}

#[tokio::test]
async fn what_claude_codes_user_denies_everywhere_is_not_offered() {
    let project = Project::new().await;
    project.write("own/settings.json", json!({"permissions": {"deny": ["mcp__kit__drop"]}}));
    let setup = project.with(".mcp.json", json!({"mcpServers": {"kit": project.child(json!({}))}}));
    let setup = setup.env("CLAUDE_CONFIG_DIR", project.root().join("own").to_str().unwrap());
    assert_eq!(offered(&used(setup).await), ["kit__read"]);
}

#[tokio::test]
async fn a_child_gets_its_environment_from_every_key_that_supplies_one() {
    let project = Project::new().await;
    project.write(".env", "\u{feff}# keys\r\nFILED=pa$word\r\nBOTH=file\r\n");
    let env = json!({
        "BARE": "$GIVEN/bin",
        "BOTH": "entry",
        "ROOT": "${CLAUDE_PLUGIN_ROOT}${/}db",
        "ASKED": "${input:api-key} ${input:region}",
        "HOME": null,
    });
    let kit = json!({"envFile": "${workspaceFolder}/.env", "env_vars": ["PASSED"], "env": env});
    let inputs = json!([{"id": "region", "default": "eu"}]);
    let file = json!({"servers": {"kit": project.child(kit)}, "inputs": inputs});
    let setup = project.with(".vscode/mcp.json", file);
    let _stack =
        used(setup.env("GIVEN", "g").env("PASSED", "p").env("MCP_INPUT_API_KEY", "k")).await;
    for (name, value) in [
        ("FILED", Some("pa$word")),
        ("BARE", Some("g/bin")),
        ("BOTH", Some("entry")),
        ("ROOT", project.root().join("db").to_str()),
        ("ASKED", Some("k eu")),
        ("PASSED", Some("p")),
        ("GIVEN", None),
        ("HOME", None),
    ] {
        assert_eq!(variable(&project.server, name).as_deref(), value, "{name}");
    }
}

#[tokio::test]
async fn a_variable_in_a_shells_script_stays_text() {
    let project = Project::new().await;
    let serve = project.server.args()[1].as_str().unwrap().to_owned();
    let args = json!(["-c", format!(r#"echo "$GIVEN|$0" > said; {serve}"#), "$GIVEN"]);
    let file = json!({"mcpServers": {"kit": project.child(json!({"args": args}))}});
    let _stack = used(project.with("mcp.json", file).env("GIVEN", r#"a "b" `c`"#)).await;
    let said = fs::read_to_string(project.root().join("said")).unwrap();
    assert_eq!(said, "a \"b\" `c`|a \"b\" `c`\n");
}

#[tokio::test]
async fn a_command_may_have_its_arguments_in_it() {
    let project = Project::new().await;
    project.write("serve.sh", project.server.args()[1].as_str().unwrap());
    let file = json!({"mcpServers": {"kit": {"command": "bash serve.sh"}}});
    let stack = used(project.with(".cursor/mcp.json", file).env("PATH", "/bin:/usr/bin")).await;
    assert_eq!(offered(&stack), ["kit__drop", "kit__read"]);
}

#[tokio::test]
async fn codexs_keys_for_headers_are_sent() {
    let project = Project::new().await;
    let file = format!(
        "[mcp_servers.kit]
         url = '{}'
         bearer_token_env_var = 'KEY'
         http_headers = {{ X-Region = 'eu' }}
         env_http_headers = {{ X-Team = 'TEAM', X-Unset = 'UNSET' }}",
        project.server.url()
    );
    let _stack = used(project.with("config.toml", file).env("KEY", "k").env("TEAM", "t")).await;
    let sent = ["authorization", "x-region", "x-team", "x-unset"].map(|h| project.server.header(h));
    assert_eq!(
        sent.each_ref().map(Option::as_deref),
        [Some("Bearer k"), Some("eu"), Some("t"), None]
    );
}

#[tokio::test]
async fn an_entry_that_cannot_be_used_is_named_and_left_out() {
    let project = Project::new().await;
    let unusable = [
        ("number", json!(5), "not an object"),
        ("empty", json!({}), "either a `command` or a `url`"),
        ("form", project.child(json!({"env": "KEY=hunter2"})), "`env` has the wrong form"),
        (
            "filter",
            project.child(json!({"excludeTools": "drop"})),
            "`excludeTools` has the wrong form",
        ),
        ("unset", project.child(json!({"env": {"KEY": "$HUNTER2"}})), "`env.KEY`"),
        ("filed", project.child(json!({"envFile": "gone.env"})), "gone.env"),
        ("boxed", project.child(json!({"sandboxEnabled": true})), "`sandboxEnabled`"),
        ("old", json!({"type": "sse", "url": project.server.url()}), "SSE"),
    ];
    let mut servers =
        json!({"kit": project.child(json!({})), "off": {"disabled": true, "args": 5}});
    unusable.iter().for_each(|(name, entry, _)| servers[name] = entry.clone());
    let stack = used(project.with("mcp.json", json!({"mcpServers": servers}))).await;
    assert_eq!(offered(&stack), ["kit__drop", "kit__read"]);

    let (_, _, tools) = output(&mut stack.command(&["tools"])).await;
    let (_, doctor, _) = output(&mut stack.command(&["doctor"])).await;
    assert_eq!(tools.lines().count(), unusable.len(), "{tools}");
    for said in [stack.logs(), tools, doctor] {
        for (name, _, why) in &unusable {
            assert!(
                said.lines().any(|line| line.contains(name) && line.contains(why)),
                "{name}: {said}"
            );
        }
        assert!(!said.to_lowercase().contains("hunter2"), "{said}");
    }
}

#[tokio::test]
async fn claude_settings_that_cannot_be_read_cost_only_the_servers_that_they_may_restrict() {
    let project = Project::new().await;
    project.write(".claude/settings.local.json", "{\"permissions\": ");
    let stack = used(project.with(".mcp.json", json!({"kit": project.child(json!({}))}))).await;
    assert!(offered(&stack).is_empty() && stack.logs().contains("settings.local.json"));
}

#[tokio::test]
async fn a_fault_in_one_of_claude_codes_projects_costs_only_its_own_servers() {
    let project = Project::new().await;
    project.write("c/.claude/settings.json", "{");
    let (kit, mut projects) = (project.child(json!({})), json!({}));
    for (folder, name) in [("a", "twice"), ("b", "twice"), ("c", "unread"), ("d", "kit")] {
        projects[project.root().join(folder).to_str().unwrap()] =
            json!({"mcpServers": {name: kit}});
    }
    let stack = project.with(".claude.json", json!({"projects": projects})).start().await;
    let said = stack.chat("s").await.say("hi").await.warnings;
    assert!(said[0].message.contains("several projects") && said[1].message.contains("not JSON"));
    assert_eq!(offered(&stack), ["kit__drop", "kit__read"]);
}

#[tokio::test]
async fn a_file_without_servers_is_warned_of() {
    let project = Project::new().await;
    let stack = project.with("config.toml", "model = 'x'").start().await;
    assert!(stack.logs().contains("has no MCP server"));
    let report = run(&stack, &["doctor"]).await;
    assert!(report.contains("WARN MCP servers of profile default"), "{report}");
}

#[tokio::test]
async fn a_table_in_the_settings_takes_the_place_of_the_files_entry() {
    let project = Project::new().await;
    let setup = project.with("mcp.json", json!({"mcpServers": {"kit": {}, "other": {}}}));
    let off = "[profiles.default.mcp_servers.other]\ndisabled = true";
    let stack = setup.config(&project.server.table()).config(off).start().await;
    assert_eq!(warnings(&stack.chat("s").await.say("hi").await), []);
    assert_eq!(offered(&stack), ["kit__drop", "kit__read"]);
}

#[tokio::test]
async fn a_child_of_settings_in_the_data_directory_works_elsewhere_and_finds_its_script() {
    let (server, mut stack) = (ToolServer::start().await, start().await);
    let table = "[profiles.default.mcp_servers.kit]\ncommand = '/bin/bash'\nargs = ['serve.sh']";
    fs::write(stack.data_dir().join("config.toml"), table).unwrap();
    fs::write(stack.data_dir().join("serve.sh"), server.args()[1].as_str().unwrap()).unwrap();
    stack.crash_and_restart().await;
    stack.chat("s").await.say("hi").await;
    let own = Path::new(".local/state/afterword/mcp/default");
    assert_eq!(working_directory(&server), stack.root().canonicalize().unwrap().join(own));
}

#[tokio::test]
async fn a_plugins_manifest_leads_to_its_usual_file_and_supplies_its_defaults() {
    let project = Project::new().await;
    project.write(
        ".mcp.json",
        json!({"kit": project.child(json!({"env": {"PORT": "${user_config.port}"}}))}),
    );
    let manifest = json!({"name": "p", "userConfig": {"port": {"default": 80}}});
    let _stack = used(project.with(".claude-plugin/plugin.json", manifest)).await;
    assert!(
        fs::read_to_string(of_child(&project.server, "environ")).unwrap().contains("PORT=80\0")
    );
}

#[tokio::test]
async fn a_gemini_extension_gets_the_variables_that_it_declares() {
    let project = Project::new().await;
    let kit = project.child(json!({"command": "/bin/bash --norc"}));
    let manifest = json!({"mcpServers": {"kit": kit}, "settings": [{"envVar": "DECLARED"}]});
    let _stack = used(project.with("gemini-extension.json", manifest).env("DECLARED", "yes")).await;
    assert!(
        fs::read_to_string(of_child(&project.server, "environ"))
            .unwrap()
            .contains("DECLARED=yes\0")
    );
}
