//! Metrics, traces, logs and health.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
};

use afterword_harness::reserve_port;
use opentelemetry_proto::tonic::{
    collector::trace::v1::{
        ExportTraceServiceRequest, ExportTraceServiceResponse,
        trace_service_server::{TraceService, TraceServiceServer},
    },
    common::v1::any_value::Value,
    trace::v1::Span,
};
use tokio_util::task::AbortOnDropHandle;
use tonic::transport::{Server, server::TcpIncoming};

use crate::prelude::*;

/// Each span, with its service's name.
#[derive(Clone, Default)]
struct Collector(Arc<Mutex<Vec<(String, Span)>>>);

#[tonic::async_trait]
impl TraceService for Collector {
    async fn export(
        &self,
        request: tonic::Request<ExportTraceServiceRequest>,
    ) -> tonic::Result<tonic::Response<ExportTraceServiceResponse>> {
        for batch in request.into_inner().resource_spans {
            let name = batch
                .resource
                .unwrap()
                .attributes
                .into_iter()
                .find(|pair| pair.key == "service.name");
            let Some(Value::StringValue(service)) = name.unwrap().value.unwrap().value else {
                panic!("no name")
            };
            let spans = batch.scope_spans.into_iter().flat_map(|scope| scope.spans);
            self.0.lock().unwrap().extend(spans.map(|span| (service.clone(), span)));
        }
        Ok(ExportTraceServiceResponse::default().into())
    }
}

#[tokio::test]
async fn a_trace_follows_a_forwarded_prompt_through_all_three_services_and_holds_none_of_its_text()
{
    let (collector, incoming) =
        (Collector::default(), TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap());
    let setup = setup().set("otlp_endpoint", format!("http://{}", incoming.local_addr().unwrap()));
    let server =
        Server::builder().serve_with_incoming(TraceServiceServer::new(collector.clone()), incoming);
    let _server = AbortOnDropHandle::new(tokio::spawn(server));
    let cluster = setup.env("OTEL_BSP_SCHEDULE_DELAY", 50).cluster().await;
    let chat = cluster.api(0).await.create("s").await;
    let (_, gate) = stalled_turn(&cluster.stack, &chat, "the one before").await;

    let mut request =
        tonic::Request::new(request!(SubmitRequest { session_id: "s", text: "private words" }));
    request.metadata_mut().insert(
        "traceparent",
        format!("00-{}-{}-01", "ab".repeat(16), "cd".repeat(8)).parse().unwrap(),
    );
    let run_id =
        cluster.api(1).await.client.sessions().submit(request).await.unwrap().into_inner().run_id;
    gate.open();
    chat.finish(&run_id).await;

    let expected = [
        ("afterword-session", "afterword.v1.SessionService/Submit"),
        ("afterword-transcript", "afterword.internal.v1.TranscriptStoreService/Commit"),
        ("afterword-session", "attempt"),
        ("afterword-worker", "afterword.internal.v1.ReviewWorkerService/Attempt"),
        ("afterword-transcript", "afterword.internal.v1.TranscriptStoreService/ListMessages"),
        ("afterword-worker", "model request"),
    ];
    eventually("one whole tree", async || {
        let all = collector.0.lock().unwrap();
        let spans: Vec<_> = all.iter().filter(|(_, span)| span.trace_id == [0xab; 16]).collect();
        let names: BTreeSet<_> =
            spans.iter().map(|(service, span)| (&**service, &*span.name)).collect();
        let has_parent =
            |span: &Span| spans.iter().any(|(_, parent)| parent.span_id == span.parent_span_id);
        let roots = spans.iter().filter(|(_, span)| !has_parent(span)).count();
        (roots == 1 && expected.iter().all(|name| names.contains(name))).then_some(())
    })
    .await;
    let all = format!("{:?}", collector.0.lock().unwrap());
    assert!(!all.contains("private") && !all.contains("RenewLease"));
}

#[tokio::test]
async fn metrics_count_calls_runs_and_model_requests_and_logs_are_json() {
    let port = reserve_port();
    let address = port.local_addr().unwrap();
    let stack = setup().set("metrics_listen", address).set("log_format", "json").start().await;
    let chat = stack.chat("s").await;
    chat.say("private words").await;
    refused(chat.api.session("missing").try_submit("x").await, Reason::SessionNotFound);
    let _turn = stalled_turn(&stack, &chat, "more").await;

    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let metrics =
        client.get(format!("http://{address}/metrics")).send().await.unwrap().text().await.unwrap();
    for line in [
        r#"afterword_rpcs_total{port="public",method="afterword.v1.SessionService/Submit",code="Ok"} 2"#,
        r#"afterword_rpcs_total{port="public",method="afterword.v1.SessionService/Submit",code="NotFound"} 1"#,
        r#"afterword_runs_ended_total{kind="RUN_KIND_TURN",state="RUN_STATE_COMPLETED"} 1"#,
        r#"afterword_model_request_seconds_count{model="scripted",outcome="OK"} 1"#,
        "afterword_runs 1",
        "afterword_healthy 1",
    ] {
        assert!(metrics.lines().any(|found| found == line), "{line} in {metrics}");
    }
    let manual = include_str!("../../docs/operations.md");
    for name in metrics.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()) {
        assert!(manual.contains(&format!("`{name}`")), "{name} is not in the manual");
    }

    let lines: Vec<serde_json::Value> =
        stack.logs().lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    assert!(lines.iter().any(|line| line["message"] == "answered" && line["level"] == "DEBUG"));
    assert!(
        stack.logs().lines().all(|line| line.starts_with('{')) && !stack.logs().contains("private")
    );
    assert_eq!(run(&stack, &["health"]).await, "healthy\n");
}

#[tokio::test]
async fn health_follows_the_store_and_the_workers() {
    let mut stack = setup().three_processes().start().await;
    let (node, worker) = (stack.address().to_owned(), stack.worker(0).address.clone());
    stack.store().kill().await;
    tokio::join!(until_health(&node, false), until_health(&worker, false));
    assert!(run(&stack, &["cluster"]).await.contains("store   DOWN"));
    stack.replace_store().await;
    tokio::join!(until_health(&node, true), until_health(&worker, true));

    stack.worker(0).kill().await;
    until_health(&node, false).await;
    assert!(run(&stack, &["cluster"]).await.contains("DOWN"));
    stack.replace_worker(0).await;
    until_health(&node, true).await;
}
