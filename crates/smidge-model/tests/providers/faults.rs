//! Servers that fail, stall, refuse or mislead.

use std::time::Duration;

use serde_json::{Value, json};
use smidge_model::{Delta, Endpoint, Finish, Providers, Request};
use smidge_protocol::{Fault, Message};

use crate::apis::{answered, task};
use crate::run::{self, Run, ask};
use crate::scripted::{Answer, KEY, Scripted};

fn half_a_call() -> Value {
    let call =
        json!({ "index": 0, "id": "a", "function": { "name": "read", "arguments": "{\"pa" } });
    json!({ "choices": [{ "delta": { "content": "First try", "tool_calls": [call] } }] })
}

#[tokio::test]
async fn a_busy_server_is_asked_again_after_the_wait_that_it_names() {
    let delay = json!({ "error": { "message": "quota", "details": [{ "retryDelay": "0.2s" }] } });
    for (busy, wait) in [
        (Answer::error(429, "slow down").header("retry-after", "0.1"), "in 0.1 s"),
        (Answer::error(529, "overloaded").header("retry-after-ms", "100"), "in 0.1 s"),
        (Answer::error(503, "").header("retry-after", "Wed, 21 Oct 2015 07:28:00 GMT"), "in 0.0 s"),
        (Answer::json(429, delay), "in 0.2 s"),
    ] {
        let (server, model) = Scripted::chat([busy, Answer::says("Hello")]).await;
        let run = Run::of(&model, ask("Hi")).await;
        assert_eq!(run.reply().text, "Hello");
        assert!(run.notices[0].ends_with(&format!("retry 1 of 2 {wait}")), "{run:?}");
        assert!(run.deltas.contains(&Delta::Restarted), "it makes the notice void");
        assert_eq!(server.bodies()[0], server.bodies()[1]);
    }
}

#[tokio::test]
async fn retries_are_bounded_and_back_off() {
    let (server, model) = Scripted::chat(vec![Answer::error(500, "out of order"); 9]).await;
    let run = Run::of(&model, ask("Hi")).await;
    assert!(run.problem().cause.ends_with("answered 500: out of order"));
    assert_eq!((run.problem().exit_status(), server.posts().len()), (3, 3));
    let wait = |notice: &String| notice.rsplit(' ').nth(1).unwrap().parse::<f64>().unwrap();
    assert!(wait(&run.notices[0]) < wait(&run.notices[1]));
}

#[tokio::test]
async fn a_permanent_fault_gets_one_request() {
    for answer in [
        Answer::error(400, "bad request"),
        Answer::error(401, "who are you"),
        Answer::json(429, json!({ "error": { "message": "pay", "code": "insufficient_quota" } })),
        Answer::error(429, "come back tomorrow").header("retry-after", "86400"),
        Answer::error(500, "image input is not supported"),
        Answer::error(500, "no").header("x-should-retry", "false"),
        Answer::new(200, "text/html", "<h1>Sign in</h1>"),
        Answer::deltas(&[], "content_filter", Value::Null),
    ] {
        let (server, model) = Scripted::chat([answer]).await;
        let run = Run::of(&model, task()).await;
        assert_eq!((run.problem().fault, server.posts().len()), (Fault::Model, 1), "{run:?}");
    }
}

#[tokio::test]
async fn a_broken_stream_starts_again_and_yields_no_half_call() {
    let error = json!({ "error": { "code": 502, "message": "upstream died" } });
    for frames in
        [json!([half_a_call()]), json!([half_a_call(), "[DONE]"]), json!([half_a_call(), error])]
    {
        let (_server, model) =
            Scripted::chat([Answer::events(&frames), Answer::says("Second")]).await;
        let run = Run::of(&model, task()).await;
        assert!(run.deltas.contains(&Delta::Restarted));
        assert_eq!((&*run.streamed, &*run.reply().text), ("Second", "Second"));
        assert_eq!(run.reply().calls, []);
    }
}

#[tokio::test]
async fn a_call_cut_off_by_the_budget_is_dropped() {
    let call = json!({ "tool_calls": [{ "function": { "name": "read", "arguments": "{}" } }] });
    let (_server, model) = Scripted::chat([Answer::deltas(&[call], "length", Value::Null)]).await;
    let run = Run::of(&model, task()).await;
    assert_eq!((run.reply().calls.len(), run.replies[0].1), (0, Finish::Length));
}

#[tokio::test]
async fn only_silence_within_a_reply_times_out() {
    let stalled = Answer::events(&json!([half_a_call()])).stalling();
    let slow = Answer::says("At last").after(Duration::from_millis(600));
    let server = Scripted::start(json!({}), [stalled, slow]).await;
    let timeout = Some(Duration::from_millis(200));
    let model = run::open("openai", Endpoint { timeout, ..server.endpoint() }).await;
    let run = Run::of(&model, task()).await;
    assert!(run.notices[0].contains("fell silent"), "{run:?}");
    assert_eq!((&*run.reply().text, server.posts().len()), ("At last", 2));
}

#[tokio::test]
async fn an_hour_of_prefill_gets_one_request() {
    let (server, model) =
        Scripted::chat([Answer::says("Done").after(Duration::from_secs(3600))]).await;
    let running = tokio::spawn(async move { Run::of(&model, ask("Hi")).await });
    while server.posts().is_empty() {
        tokio::task::yield_now().await;
    }
    tokio::time::pause();
    assert_eq!(running.await.unwrap().reply().text, "Done");
    assert_eq!(server.posts().len(), 1);
}

#[tokio::test]
async fn tools_that_the_server_cannot_handle_move_into_the_prompt_for_good() {
    let in_text =
        "<tool_call>\n{\"name\": \"read\", \"arguments\": {\"path\": \"a.py\"}}\n</tool_call>";
    for first in [
        Answer::error(400, "m does not support tools"),
        Answer::error(422, "unknown field: tools"),
        Answer::events(&json!([{ "error": "error parsing tool call: raw='{'" }])),
        Answer::deltas(&[], "stop", json!({ "completion_tokens": 40 })),
    ] {
        let (server, model) =
            Scripted::chat([first, Answer::says(in_text), Answer::says("Same")]).await;
        let run = Run::of(&model, task()).await;
        assert_eq!(run.reply().calls[0].args, json!({ "path": "a.py" }));
        Run::of(&model, answered(task(), run.reply())).await.reply();
        let [native, changed, next] = &server.bodies()[..] else { panic!("three requests") };
        assert!(
            native["tools"].is_array() && changed["tools"].is_null() && next["tools"].is_null()
        );
        assert!(changed["messages"][0]["content"].as_str().unwrap().contains("Reads a file."));
        assert_eq!(changed["messages"][0], next["messages"][0]);
    }
}

#[tokio::test]
async fn a_parser_that_keeps_failing_is_reported_in_its_own_words() {
    let (server, model) =
        Scripted::chat(vec![Answer::error(500, "Failed to parse input at pos 7"); 9]).await;
    assert!(Run::of(&model, task()).await.problem().cause.ends_with("at pos 7"));
    assert_eq!(server.posts().len(), 2);
}

#[tokio::test]
async fn thinking_that_takes_the_whole_budget_is_turned_off_once() {
    let musing = Answer::deltas(&[json!({ "reasoning": "Hmm" })], "length", Value::Null);
    let cards = json!({ "/v1/models": { "data": [{ "id": "m", "owned_by": "vllm" }] } });
    let server = Scripted::start(cards, vec![musing; 9]).await;
    let run = Run::of(&server.open("openai").await, task()).await;
    assert_eq!((&*run.reply().text, run.replies[0].1), ("", Finish::Length));
    let thinks = |body: &Value| body["chat_template_kwargs"]["enable_thinking"] == true;
    assert_eq!(server.bodies().iter().map(thinks).collect::<Vec<_>>(), [true, false]);
}

#[tokio::test]
async fn refused_settings_are_given_up_and_remembered() {
    let (server, model) = Scripted::chat([
        Answer::error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'."),
        Answer::error(400, "'temperature' does not support 0.2 with this model"),
        Answer::error(400, "max_completion_tokens is too large: 9500. At most 4096 are allowed."),
        Answer::says("One"),
        Answer::says("Two"),
    ])
    .await;
    for _ in 0..2 {
        Run::of(&model, Request { max_tokens: 9000, ..task() }).await.reply();
    }
    let bodies = server.bodies();
    assert_eq!((&bodies[0]["temperature"], &bodies[3]), (&json!(0.2), &bodies[4]));
    let settings =
        ["max_tokens", "temperature", "max_completion_tokens"].map(|field| &bodies[4][field]);
    assert_eq!(json!(settings), json!([null, null, 4096]));
}

#[tokio::test]
async fn overflow_is_a_fault_of_its_own_in_every_wording() {
    for answer in [
        Answer::json(500, json!({ "error": { "type": "exceed_context_size_error" } })),
        Answer::error(400, "This model's maximum context length is 4096 tokens"),
        Answer::error(400, "prompt is too long: 210000 tokens > 200000 maximum"),
        Answer::error(
            400,
            "The input token count (9) exceeds the maximum number of tokens allowed",
        ),
        Answer::new(413, "text/plain", "Payload Too Large"),
        Answer::events(
            &json!([{ "error": { "metadata": { "error_type": "context_length_exceeded" } } }]),
        ),
    ] {
        let (server, model) = Scripted::chat([answer]).await;
        let run = Run::of(&model, task()).await;
        assert_eq!((run.problem().fault, run.problem().exit_status()), (Fault::Overflow, 1));
        assert_eq!(server.posts().len(), 1);
    }
}

#[tokio::test]
async fn a_prompt_that_the_server_cut_is_noticed() {
    let read = |tokens: usize| {
        Answer::deltas(&[json!({ "content": "Ok" })], "stop", json!({ "prompt_tokens": tokens }))
    };
    let (_server, model) = Scripted::chat([read(6100), read(2048), read(7), read(7)]).await;
    let long = Request::new(vec![Message::user("word ".repeat(6000))]);
    let mut runs = Vec::new();
    for _ in 0..4 {
        runs.push(Run::of(&model, long.clone()).await);
    }
    assert_eq!(runs[1].problem().fault, Fault::Overflow);
    // Too few to be a window: the reply stands, with one warning.
    assert_eq!(runs.iter().map(|run| run.notices.len()).collect::<Vec<_>>(), [0, 0, 1, 0]);
    assert_eq!([0, 2, 3].map(|run| &runs[run].reply().text), ["Ok"; 3]);
}

#[tokio::test]
async fn a_key_neither_shows_in_errors_nor_follows_a_redirect() {
    let elsewhere = Scripted::start(json!({}), []).await;
    let (_server, model) = Scripted::chat([
        Answer::error(401, &format!("{}\u{1b}[2J {KEY} is wrong", "x".repeat(385))),
        Answer::error(307, "")
            .header("location", &format!("{}/v1/chat/completions", elsewhere.url)),
    ])
    .await;
    let refused = Run::of(&model, ask("Hi")).await.problem().to_string();
    assert!(!refused.contains(&KEY[..4]) && !refused.contains('\u{1b}'), "{refused}");
    assert!(refused.contains("SMIDGE_API_KEY"));
    assert!(Run::of(&model, ask("Hi")).await.problem().hint.contains("redirects"));
    assert!(elsewhere.posts().is_empty());
}

#[tokio::test]
async fn wrong_settings_are_explained() {
    let providers = Providers::builtin();
    let problem =
        async |provider, endpoint| providers.open(provider, endpoint).await.err().unwrap();
    let unknown = problem("opnai", Endpoint::new("m")).await;
    assert_eq!((unknown.fault, unknown.hint.contains("ollama, openai")), (Fault::Usage, true));
    assert_eq!(problem("OpenAI", run::endpoint("m", "localhost:1")).await.fault, Fault::Usage);

    // Bound but not listening, so that no one else can have the port.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://me:hunter2@{}/v1?token=hunter2", closed.local_addr().unwrap());
    assert_eq!(problem("openai", run::endpoint(" ", &url)).await.fault, Fault::Usage);
    for provider in providers.names().into_iter().filter(|&name| name != "mock") {
        let down = problem(provider, run::endpoint("m", &url)).await;
        assert!(
            down.cause.contains("cannot be reached") && !down.cause.contains("hunter2"),
            "{down}"
        );
        assert_eq!(down.exit_status(), 3);
    }
}

#[tokio::test]
async fn a_server_that_is_strict_about_roles_gets_them_in_turn_from_then_on() {
    let refusal = Answer::error(400, "Unexpected role 'user' after role 'tool'");
    let (server, model) = Scripted::chat([refusal, Answer::says("A"), Answer::says("B")]).await;
    let call = smidge_protocol::ToolCall { id: "a".into(), tool: "read".into(), args: json!({}) };
    let mut request = task();
    request.messages.extend([
        Message::Assistant(smidge_protocol::Reply { calls: vec![call], ..Default::default() }),
        Message::Tool { id: "a".into(), tool: "read".into(), output: "text".into() },
        Message::user("One"),
        Message::user("Two"),
    ]);
    for text in ["A", "B"] {
        assert_eq!(Run::of(&model, request.clone()).await.reply().text, text);
        let body = server.bodies().pop().unwrap();
        let [.., tool, between, last] = &body["messages"].as_array().unwrap()[..] else { panic!() };
        assert_eq!(
            [&tool["role"], &between["role"], &last["content"]],
            ["tool", "assistant", "One\n\nTwo"]
        );
    }
}

#[tokio::test]
async fn a_field_that_only_the_errors_param_names_is_left_out() {
    let error = json!({ "error": { "message": "Unsupported value: 0.5", "param": "temperature" } });
    let (server, model) = Scripted::chat([Answer::json(400, error), Answer::says("A")]).await;
    let request = Request { temperature: Some(0.5), ..ask("Hi") };
    assert_eq!(Run::of(&model, request).await.reply().text, "A");
    assert_eq!(server.bodies()[1].get("temperature"), None);
}
