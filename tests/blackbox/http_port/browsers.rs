//! What keeps other sites out, and how a browser is signed in.

use super::*;

#[tokio::test]
async fn no_other_site_drives_a_server_without_tokens() {
    let stack = setup().set("no_auth", true).set("web_hosts", "chat.example.org").start().await;
    let (client, origin) = (
        reqwest::Client::builder().no_proxy().build().unwrap(),
        format!("http://{}", stack.address()),
    );
    let http = Http { client, origin: origin.clone(), token: "none".into(), headers: Vec::new() };
    let rebound = http.with("host", "rebound.example");
    for stranger in [
        http.with("origin", "http://other.example"),
        http.with("origin", "http://127.0.0.1:1"),
        http.with("origin", "null"),
        rebound.with("origin", "http://rebound.example"),
        rebound.with("content-type", "application/grpc"),
        rebound.with("content-type", "application/grpc-web"),
        rebound.clone(),
    ] {
        assert_eq!(stranger.rpc("SessionService/CreateSession", json!({})).await.status, 403);
        assert_eq!(stranger.chat(&["Hi"]).await.status, 403);
        assert_eq!(stranger.get("/v1/models").await.status(), 403);
    }
    assert_eq!(session_count(&http).await, 0);
    for own in [
        http.with("origin", &origin),
        http.with("host", "chat.example.org").with("origin", "https://chat.example.org"),
    ] {
        assert_eq!(own.rpc("SessionService/CreateSession", json!({})).await.status, 200);
    }
}

#[tokio::test]
async fn a_server_without_tokens_gets_a_link_without_a_code() {
    let stack = setup().set("no_auth", true).start().await;
    assert_eq!(
        run(&stack, &["web"]).await.trim(),
        format!("http://{}/?profile=default", stack.address())
    );
}

#[tokio::test]
async fn the_page_has_each_file_that_it_names_and_a_strict_policy() {
    let (_stack, http) = started().await;
    let (named, mut paths) =
        (regex::Regex::new(r#""(?:/page|\.)/([\w-]+\.\w+)""#).unwrap(), vec!["/".to_owned()]);
    let mut next = 0;
    while let Some(path) = paths.get(next) {
        let file = http.with_token("none").get(path).await;
        assert_eq!(file.status(), 200, "{path}");
        let policy = file.headers()["content-security-policy"].to_str().unwrap();
        assert!(
            policy.starts_with("default-src 'none'")
                && !policy.contains("unsafe")
                && !policy.contains('*')
        );
        for found in named.captures_iter(&file.text().await.unwrap()) {
            let path = format!("/page/{}", &found[1]);
            paths.extend((!paths.contains(&path)).then_some(path));
        }
        next += 1;
    }
    assert!(paths.len() > 20, "{paths:?}");
}

#[tokio::test]
async fn a_link_signs_in_once_and_is_good_for_nothing_else() {
    let (stack, http) = started().await;
    let link = run(&stack, &["web"]).await;
    let code =
        link.strip_prefix(&format!("{}/#code=", http.origin)).unwrap().split('&').next().unwrap();
    let holder = http.with_token(code);
    assert_eq!(
        holder.rpc("SessionService/ListSessions", json!({})).await.failure(),
        (403, "TOKEN_SCOPE")
    );

    let redeem = || holder.rpc("AdminService/RedeemToken", json!({}));
    let mut answers = futures::future::join_all([redeem(), redeem(), redeem()]).await;
    answers.sort_by_key(|answer| answer.status);
    assert_eq!(Vec::from_iter(answers.iter().map(|answer| answer.status)), [200, 401, 401]);
    let page = http.with_token(answers[0].body["secret"].as_str().unwrap());
    assert_eq!(page.rpc("SessionService/CreateSession", json!({})).await.status, 200);
    assert_eq!(page.rpc("AdminService/ListTokens", json!({})).await.status, 403);
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(
        page.rpc("SessionService/CreateSession", json!({"workspace": folder.path()})).await.status,
        403
    );
    assert_eq!(page.rpc("AdminService/RedeemToken", json!({"profile": "none"})).await.status, 403);
    assert!(!stack.logs().contains(code) && !stack.logs().contains(&page.token));
}

#[tokio::test]
async fn a_link_that_is_too_old_signs_nobody_in() {
    let (stack, http) = started().await;
    let holder = http.new_token(json!({"access": "TOKEN_ACCESS_ADMIN", "oneTime": true})).await;
    stack.tamper_with_control("UPDATE tokens SET redeem_by = redeem_by - 300000001").await;
    assert_eq!(
        holder.rpc("AdminService/RedeemToken", json!({})).await.failure(),
        (401, "TOKEN_INVALID")
    );
}

#[tokio::test]
async fn markdown_is_read_only_for_a_token() {
    let (_stack, http) = started().await;
    let texts = json!(["*a* <b>"]);
    assert_eq!(http.with_token("wrong").post("/page/markdown", &texts).await.status, 401);
    let steps = json!([[{"tag": "p"}, {"tag": "em"}, "a", null, " ", "<b>", null]]);
    assert_eq!(http.post("/page/markdown", &texts).await.body, steps);
}

#[tokio::test]
async fn long_headers_are_refused() {
    let (_stack, http) = started().await;
    assert_eq!(http.with("x-padding", &"a".repeat(40 << 10)).get("/").await.status(), 431);
}

#[tokio::test]
async fn http_can_be_switched_off() {
    let stack = setup().set("http", false).start().await;
    assert_eq!(Http::to(&stack).chat(&["Hi"]).await.status, 404);
    stack.chat("s").await.say("gRPC still works").await;
}
