//! Tokens: what each may do, and what revoking one ends.

use afterword_client::Client;
use afterword_harness::channel;
use prost::Message as _;
use prost_reflect::{DescriptorPool, DynamicMessage, MethodDescriptor, Value};
use tonic_reflection::pb::v1::{
    ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
    server_reflection_request::MessageRequest, server_reflection_response::MessageResponse,
};

use crate::prelude::*;

pub(crate) async fn make(api: &Api, access: TokenAccess, profiles: &[&str]) -> (String, String) {
    let profiles: Vec<_> = profiles.iter().map(ToString::to_string).collect();
    let request = request!(CreateTokenRequest { name: "test", access: access, profiles: profiles });
    let made = api.client.admin().create_token(request).await.unwrap().into_inner();
    (made.token.unwrap().token_id, made.secret)
}

pub(crate) async fn holder(address: &str, secret: &str, profile: &str) -> Api {
    Api::new(Client::connect(address, Some(secret)).await.unwrap()).in_profile(profile)
}

async fn reflect(address: &str, question: MessageRequest) -> MessageResponse {
    let request = futures::stream::iter([ServerReflectionRequest {
        host: String::new(),
        message_request: Some(question),
    }]);
    let mut answers = ServerReflectionClient::new(channel(address))
        .server_reflection_info(request)
        .await
        .unwrap();
    answers.get_mut().message().await.unwrap().unwrap().message_response.unwrap()
}

/// Every RPC that the server says it has, but for the health service's.
async fn methods(address: &str) -> Vec<MethodDescriptor> {
    let MessageResponse::ListServicesResponse(listed) =
        reflect(address, MessageRequest::ListServices(String::new())).await
    else {
        panic!("no list of services");
    };
    let names: Vec<_> = listed
        .service
        .into_iter()
        .map(|s| s.name)
        .filter(|name| !name.starts_with("grpc."))
        .collect();
    let mut questions: Vec<_> =
        names.iter().cloned().map(MessageRequest::FileContainingSymbol).collect();
    let mut files = std::collections::BTreeMap::new();
    while let Some(question) = questions.pop() {
        let MessageResponse::FileDescriptorResponse(found) = reflect(address, question).await
        else {
            panic!("no file")
        };
        for bytes in found.file_descriptor_proto {
            let file = prost_types::FileDescriptorProto::decode(&*bytes).unwrap();
            if files.insert(file.name().to_owned(), file.clone()).is_none() {
                questions.extend(file.dependency.into_iter().map(MessageRequest::FileByFilename));
            }
        }
    }
    let mut pool = DescriptorPool::new();
    pool.add_file_descriptor_protos(files.into_values()).unwrap();
    names
        .iter()
        .flat_map(|name| pool.get_service_by_name(name).unwrap().methods().collect::<Vec<_>>())
        .collect()
}

/// Calls an RPC about session `s` of a profile, and gives the reason for which it was refused.
async fn refusal(
    address: &str,
    method: &MethodDescriptor,
    token: Option<&str>,
    profile: &str,
) -> Option<Reason> {
    let mut message = DynamicMessage::new(method.input());
    message.set_field_by_name("profile", Value::String(profile.into()));
    let _ = message.try_set_field_by_name("session_id", Value::String("s".into()));
    let mut request = tonic::Request::new(message);
    if let Some(token) = token {
        request.metadata_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
    }
    let path =
        format!("/{}/{}", method.parent_service().full_name(), method.name()).parse().unwrap();
    let mut client = tonic::client::Grpc::new(channel(address));
    client.ready().await.unwrap();
    let outcome =
        client.server_streaming(request, path, tonic_prost::ProstCodec::<_, ()>::default()).await;
    outcome.err().map(|status| afterword_client::Error::from(status).reason.unwrap())
}

#[tokio::test]
async fn every_rpc_refuses_no_token_and_another_profiles_and_every_mutation_a_read_only_one() {
    let stack = start().await;
    let (address, admin) = (stack.address(), stack.api().await);
    let chat = admin.create_profile("work").await.import("s", &["q", "a"]).await;
    admin.create_profile("home").await;
    let (_, other) = make(&admin, TokenAccess::ReadWrite, &["home"]).await;
    let (_, reader) = make(&admin, TokenAccess::ReadOnly, &["work"]).await;
    let (_, writer) = make(&admin, TokenAccess::ReadWrite, &["work"]).await;
    let (methods, before) = (methods(address).await, chat.get().await);
    assert!(methods.len() > 50, "{}", methods.len());

    let is_for_admins = |method: &MethodDescriptor| {
        method.parent_service().name() == "AdminService"
            || matches!(method.name(), "CreateProfile" | "DeleteProfile")
    };
    for method in &methods {
        let (name, refusal) =
            (method.name(), |token, profile| refusal(address, method, token, profile));
        for token in [None, Some("wrong"), Some("awt_wrong")] {
            assert_eq!(refusal(token, "work").await, Some(Reason::TokenInvalid), "{name}");
        }
        // What does not exist is refused in the same way as what does.
        for profile in ["work", "default", "missing"] {
            assert_eq!(refusal(Some(&other), profile).await, Some(Reason::TokenScope), "{name}");
        }
        let is_read = ["Get", "List", "Watch", "Wait", "Read", "Search", "Recall", "Export"]
            .iter()
            .any(|verb| name.starts_with(verb));
        let is_refused = refusal(Some(&reader), "work").await == Some(Reason::TokenScope);
        assert_eq!(is_refused, !is_read || is_for_admins(method), "{name}");
    }
    assert_eq!(chat.get().await, before);
    for method in &methods {
        let is_refused =
            refusal(address, method, Some(&writer), "work").await == Some(Reason::TokenScope);
        assert_eq!(is_refused, is_for_admins(method), "{}", method.name());
    }
}

#[tokio::test]
async fn revoking_a_token_ends_its_streams_and_waits_at_every_node_and_no_run() {
    // With so long a lease, no node looks at its tokens unasked.
    let cluster = setup().set("timeouts.lease_secs", 3000).cluster().await;
    let admin = cluster.api(0).await;
    let (token_id, secret) = make(&admin, TokenAccess::ReadWrite, &["default"]).await;
    let (run_id, gate) = stalled_turn(&cluster.stack, &admin.create("s").await, "a").await;
    let mut open = Vec::new();
    for node in 0..2 {
        let chat = holder(&cluster.address(Member::Node(node)), &secret, "").await.session("s");
        let (mut watcher, mut list) = (chat.watch(None).await, watch_list(&chat.api).await);
        watcher.until_caught_up().await;
        list.message().await.unwrap();
        let (waiter, run_id) = (chat.clone(), run_id.clone());
        let wait =
            tokio::spawn(async move { call!(waiter, wait_run, WaitRunRequest { run_id: run_id }) });
        open.push((chat, watcher, list, wait));
    }

    admin
        .client
        .admin()
        .revoke_token(request!(RevokeTokenRequest { token_id: &token_id }))
        .await
        .unwrap();
    for (chat, mut watcher, mut list, wait) in open {
        refused(chat.try_submit("b").await, Reason::TokenInvalid);
        assert!(refused(watcher.try_next().await, Reason::TokenInvalid).contains("revoked"));
        let end = eventually("the list to end", async || list.message().await.err()).await;
        refused(Err::<(), _>(end), Reason::TokenInvalid);
        refused(wait.await.unwrap(), Reason::TokenInvalid);
    }
    gate.open();
    admin.session("s").finish(&run_id).await;
    refused(
        admin
            .client
            .admin()
            .revoke_token(request!(RevokeTokenRequest { token_id: token_id }))
            .await,
        Reason::TokenNotFound,
    );
}

#[tokio::test]
async fn a_node_that_was_not_told_of_a_revocation_finds_out_by_itself() {
    let stack = start().await;
    let (_, secret) = make(&stack.api().await, TokenAccess::Admin, &[]).await;
    let mut watcher =
        holder(stack.address(), &secret, "").await.create("s").await.watch(None).await;
    watcher.until_caught_up().await;
    stack.tamper_with_control("DELETE FROM tokens").await;
    refused(watcher.try_next().await, Reason::TokenInvalid);
}

#[tokio::test]
async fn a_token_sees_only_its_profiles_and_not_a_new_one_with_the_name_of_a_deleted_one() {
    let stack = start().await;
    let admin = stack.api().await;
    for profile in ["home", "work"] {
        admin.create_profile(profile).await;
    }
    let (_, secret) = make(&admin, TokenAccess::ReadWrite, &["work", "home"]).await;
    let api = holder(stack.address(), &secret, "work").await;
    let listed = async || {
        let (mut names, mut request) = (Vec::new(), request!(ListProfilesRequest { page_size: 1 }));
        loop {
            let page = api.client.call(request.clone()).await.unwrap();
            // An empty page would stand for another's profile, and its token would name it.
            names.push(page.profiles[0].name.clone());
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                return names;
            }
        }
    };
    assert_eq!(listed().await, ["home", "work"]);
    admin
        .client
        .profiles()
        .delete_profile(request!(DeleteProfileRequest { profile: "work" }))
        .await
        .unwrap();
    admin.create_profile("work").await.create("s").await;
    refused(api.session("s").try_submit("hi").await, Reason::TokenScope);
    assert_eq!(listed().await, ["home"]);
}

#[tokio::test]
async fn a_secret_is_given_once_and_is_in_no_row_and_no_log() {
    let mut stack = start().await;
    let mut admin = stack.api().await.client.admin();
    let request = request!(CreateTokenRequest { access: TokenAccess::Admin, request_id: "r" });
    let first = admin.create_token(request.clone()).await.unwrap().into_inner();
    let repeat = admin.create_token(request).await.unwrap().into_inner();
    assert_eq!((repeat.token, &*repeat.secret), (first.token, ""));
    for (access, profiles, reason) in [
        (TokenAccess::Unspecified, vec!["default".to_owned()], Reason::InvalidField),
        (TokenAccess::ReadOnly, Vec::new(), Reason::InvalidField),
        (TokenAccess::Admin, vec!["default".to_owned()], Reason::InvalidField),
        (TokenAccess::ReadOnly, vec!["missing".to_owned()], Reason::ProfileNotFound),
    ] {
        refused(
            admin
                .create_token(request!(CreateTokenRequest { access: access, profiles: profiles }))
                .await,
            reason,
        );
    }

    let secret =
        run(&stack, &["token", "create", "the dashboard", "--read-only"]).await.trim().to_owned();
    stack.crash_and_restart().await;
    let ask =
        async |args: &[&str]| output(stack.command(args).env("AFTERWORD_TOKEN", &secret)).await;
    assert!(ask(&["sessions"]).await.0);
    assert!(ask(&["ask", "hi"]).await.2.contains("read-only"));
    assert!(
        !stack.stores(&secret).await
            && !stack.stores(&first.secret).await
            && !stack.logs().contains(&secret)
    );

    let listed = run(&stack, &["token", "list"]).await;
    let line = listed.lines().nth(1).unwrap();
    assert!(
        listed.lines().count() == 2 && line.ends_with("the dashboard  (read-only in default)"),
        "{listed}"
    );
    run(&stack, &["token", "revoke", line.split(' ').next().unwrap()]).await;
    assert!(ask(&["sessions"]).await.2.contains("TOKEN_INVALID"));
}

#[tokio::test]
async fn a_stream_ends_when_its_token_loses_the_profile_and_ask_says_when_it_is_revoked() {
    let stack = start().await;
    let admin = stack.api().await;
    let (token_id, secret) = make(&admin, TokenAccess::ReadWrite, &["default"]).await;
    let gate = stack.model.stall_after("partial");
    let mut ask = stack.command(&["ask", "hi"]);
    let revoke = async {
        gate.reached().await;
        admin.client.call(request!(RevokeTokenRequest { token_id: token_id })).await.unwrap();
    };
    let ((_, _, said), ()) = tokio::join!(output(ask.env("AFTERWORD_TOKEN", secret)), revoke);
    assert!(said.contains("TOKEN_INVALID"), "{said}");

    let (_, secret) = make(&admin, TokenAccess::ReadOnly, &["default"]).await;
    let mut list = watch_list(&holder(stack.address(), &secret, "").await).await;
    list.message().await.unwrap();
    stack.tamper_with_control("DELETE FROM token_profiles").await;
    refused(soon("the list to end", list.message()).await, Reason::TokenScope);
}
