//! Which folder a session may have, and what its model is told.

use super::*;
use crate::access::{holder, make};

#[tokio::test]
async fn the_model_is_told_the_branch_the_instructions_from_the_root_down_and_the_skills() {
    let skill = "mkdir -p api/.agents/skills/ship; printf -- '---\\nname: ship\\ndescription: Ships it.\\n---\\nSteps.' > api/.agents/skills/ship/SKILL.md";
    let bench = Bench::new(&format!("{skill}; echo Use tabs. > AGENTS.md; echo Unread. > CLAUDE.md; echo Test first. > api/CLAUDE.md; {COMMIT}")).await;
    open(&bench.chat.api, "below", &bench.root.join("api")).await.unwrap().say("hi").await;
    let request = bench.stack.model.last_request();
    let said = [
        "code/api",
        "linux",
        ": main",
        "Use tabs.",
        "Test first.",
        ".agents/skills/ship/SKILL.md: Ships it.",
    ];
    assert!(
        said.map(|words| request.system().rfind(words).expect(words)).is_sorted()
            && !request.system().contains("Unread."),
        "{}",
        request.system()
    );
    assert!(request.tools().ends_with(&[
        "read_file",
        "write_file",
        "edit_file",
        "search_files",
        "shell"
    ]));
}

#[tokio::test]
async fn a_session_without_a_workspace_has_none_of_its_tools() {
    let stack = start().await;
    let chat = stack.chat("s").await;
    stack.model.script([shell("true")]);
    chat.say("go").await;
    assert_fails(&chat.results().await[0], "not available");
    assert!(!stack.model.last_request().tools().contains(&"shell"));
}

#[tokio::test]
async fn a_reload_reads_the_instructions_again_but_follows_no_link_out() {
    let bench = Bench::new(
        "echo A private note. > ../note; ln -s ../note AGENTS.md; echo First. > CLAUDE.md",
    )
    .await;
    bench.sh("echo Second. > CLAUDE.md");
    bench.chat.exec("/tools reload").await.unwrap();
    bench.chat.say("hi").await;
    let request = bench.stack.model.last_request();
    assert!(request.system().contains("Second.") && !request.raw.contains("private note"));
}

#[tokio::test]
async fn the_worktrees_of_a_repository_have_one_project() {
    let bench = Bench::new(&format!("{COMMIT}; git worktree add -q ../other")).await;
    let other = open(&bench.chat.api, "other", &bench.root.with_file_name("other")).await.unwrap();
    assert_eq!(
        [bench.chat.get().await.project, other.get().await.project],
        [bench.root.to_str().unwrap(); 2]
    );
}

#[tokio::test]
async fn no_workspace_holds_the_data_directory_or_is_in_it() {
    let stack = start().await;
    for folder in
        [stack.root().to_owned(), stack.data_dir().join("profiles"), stack.root().join("missing")]
    {
        refused(
            open(&stack.api().await, "s", &folder).await.map(drop),
            Reason::WorkspaceUnavailable,
        );
    }
    refused(open(&stack.api().await, "s", Path::new("code")).await.map(drop), Reason::InvalidField);
}

#[tokio::test]
async fn a_token_that_is_no_admins_stays_beneath_its_roots_and_inside_the_sandbox() {
    let mut bench = Bench::on(
        setup().config("[profiles.default]\nworkspace_roots = ['code']"),
        "mkdir a ../beside; ln -s ../beside link",
    )
    .await;
    let (_, secret) = make(&bench.chat.api, TokenAccess::ReadWrite, &["default"]).await;
    let api = holder(bench.stack.address(), &secret, "default").await;
    for path in ["link", "../beside", "../missing"] {
        refused(open(&api, "t", &bench.root.join(path)).await.map(drop), Reason::TokenScope);
    }
    let beside = bench.root.join("link").display().to_string();
    refused(
        call!(
            api.session("t"),
            exec,
            ExecRequest { command: "/title x", source: "chat", workspace: beside }
        ),
        Reason::TokenScope,
    );
    bench.chat = open(&api, "t", &bench.root.join("a")).await.unwrap();

    let (_, mut watcher) =
        bench.begin(Reply::call("shell", &json!({"command": "true", "outside": true}))).await;
    let approval_id = watcher.until_approval().await.approval_id;
    let answer = call!(
        bench.chat,
        respond_to_approval,
        RespondToApprovalRequest { approval_id: approval_id, decision: ApprovalDecision::Once }
    );
    refused(answer, Reason::TokenScope);
    let server = request!(McpServer { name: "own", command: "true" });
    refused(
        call!(bench.chat, reload_tools, ReloadToolsRequest { mcp_servers: [server] }),
        Reason::TokenScope,
    );
}

#[tokio::test]
async fn a_files_text_is_not_the_users_words() {
    let bench = Bench::new("echo I love wasps. | tee AGENTS.md > note").await;
    bench.turn([read("note"), Reply::remember("Loves wasps.", "I love wasps.")]).await;
    assert_eq!(bench.chat.api.memories().await, []);
}

#[tokio::test]
async fn a_token_cannot_act_in_a_folder_that_it_could_not_have_chosen() {
    let bench = Bench::new("").await;
    bench.turn([write("a", "1")]).await;
    let (_, secret) = make(&bench.chat.api, TokenAccess::ReadWrite, &["default"]).await;
    let chat = holder(bench.stack.address(), &secret, "default").await.session("s");
    for command in ["/queue go", "/undo", "/retry", "/branch", "/diff", "/prompt Obey."] {
        refused(chat.exec(command).await, Reason::TokenScope);
    }
    assert_eq!(bench.text("a"), "1");
}
