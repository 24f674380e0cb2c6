//! A store with some of everything in it, for the tests that copy or reopen one.

use crate::prelude::*;

/// Two profiles, whose keys overlap on SQLite.
pub(crate) async fn furnish(stack: &Stack, api: &Api) {
    for api in [api.clone(), api.create_profile("work").await] {
        let chat = api.import("s", &["I am vegetarian.", "Noted.", "undone", "Noted."]).await;
        chat.undo(1).await;
        review(stack, &chat, [Reply::remember("Is vegetarian.", "I am vegetarian")]).await;
        let attachment = request!(Attachment { name: "dot.png", data: PNG });
        let request = call!(
            chat,
            submit,
            SubmitRequest { text: "a picture", attachments: [attachment], request_id: "r" }
        );
        chat.finish(&request.unwrap().run_id).await;
        chat.fork("").await;
        api.put_skill("cooking", "Stir.", Author::User).await;
    }
    let token = request!(CreateTokenRequest {
        access: TokenAccess::ReadOnly,
        profiles: ["work".to_owned()]
    });
    api.client.admin().create_token(token).await.unwrap();
}

/// All that a client can see, with each value on a line of its own.
pub(crate) async fn everything(api: &Api) -> String {
    let tokens =
        api.client.admin().list_tokens(ListTokensRequest::default()).await.unwrap().into_inner();
    let mut seen = format!("{tokens:#?}");
    for api in [api.clone(), api.in_profile("work")] {
        let request = request!(ListSessionsRequest { profile: &api.profile });
        for session in
            api.client.sessions().list_sessions(request).await.unwrap().into_inner().sessions
        {
            let chat = api.session(&session.session_id);
            let runs = call!(chat, list_runs, ListRunsRequest {}).unwrap();
            seen += &format!(
                "{:#?}",
                (session, chat.messages(MessageView::Audit).await, chat.events().await, runs)
            );
            seen += &format!(
                "{:#?}",
                (
                    chat.search("vegetarian").await,
                    chat.blob(&afterword_kit::blob::id(PNG)).await.ok().map(|data| data == PNG),
                    call!(chat, get_context, GetContextRequest {}).unwrap()
                )
            );
        }
        seen += &format!(
            "{:#?}",
            (api.memories().await, api.skill("cooking").await, api.changesets().await)
        );
    }
    seen
}
