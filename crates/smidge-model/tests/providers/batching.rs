//! Servers that sample many candidates on one prompt. The frames and the rules are those of vLLM's
//! and SGLang's `protocol.py`.

use serde_json::{Value, json};
use smidge_model::{Constraint, Finish, Request, Samples};
use smidge_protocol::Usage;

use crate::run::{Run, ask, with_tools};
use crate::scripted::{Answer, Scripted};

async fn serve(engine: &str, answer: Answer) -> Scripted {
    let model = json!({ "id": "m", "owned_by": engine, "max_model_len": 6000 });
    Scripted::start(json!({ "/v1/models": { "data": [model] } }), [answer]).await
}

/// Its usage counts the tokens of this one candidate.
fn piece(index: usize, content: &str, finish: Option<&str>) -> Value {
    json!({
        "choices": [{ "index": index, "delta": { "content": content }, "finish_reason": finish }],
        "usage": { "prompt_tokens": 40, "completion_tokens": usize::from(!content.is_empty()) },
    })
}

fn drafts(candidates: usize) -> Request {
    Request {
        candidates,
        prefill: "def f():".into(),
        stop: (0..5).map(|number| format!("<{number}>")).collect(),
        max_tokens: 50,
        thinking_tokens: 500,
        temperature: Some(0.0),
        ..ask("Write f.")
    }
}

#[tokio::test]
async fn one_request_continues_the_prefill_for_all_candidates() {
    let details = json!({ "cached_tokens": 32 });
    let usage =
        json!({ "prompt_tokens": 40, "completion_tokens": 5, "prompt_tokens_details": details });
    let frames = json!([
        piece(0, "", None),
        piece(2, " c", Some("length")),
        piece(0, " a", None),
        piece(1, " b", Some("stop")),
        piece(0, "a", Some("stop")),
        { "choices": [], "usage": usage },
        "[DONE]",
    ]);
    // vLLM refuses to continue a message and to begin a new one. SGLang has no such field.
    for (engine, begins_anew) in [("vllm", json!(false)), ("sglang", Value::Null)] {
        let server = serve(engine, Answer::events(&frames)).await;
        let model = server.open("openai").await;
        assert_eq!((model.capabilities().width, model.capabilities().window), (8, 6000));
        let run = Run::of(&model, drafts(3)).await;
        let replies: Vec<_> = run.replies.iter().map(|(reply, end)| (&*reply.text, *end)).collect();
        let (cut, whole) = (Finish::Length, Finish::Stop);
        assert_eq!(replies, [("def f(): c", cut), ("def f(): b", whole), ("def f(): aa", whole)]);
        assert_eq!(run.usage, Usage { prompt_tokens: 40, cached_tokens: 32, ..Usage::output(5) });

        let [body] = &server.bodies()[..] else { panic!("{:?}", server.bodies()) };
        for (pointer, value) in [
            ("/n", json!(3)),
            ("/messages/2", json!({ "role": "assistant", "content": "def f():" })),
            ("/continue_final_message", json!(true)),
            ("/chat_template_kwargs/enable_thinking", json!(false)),
            ("/max_tokens", json!(50)),
            ("/stop/4", json!("<4>")),
            ("/temperature", json!(0.01)),
        ] {
            assert_eq!(body.pointer(pointer), Some(&value), "{engine} {pointer}");
        }
        assert_eq!(body["add_generation_prompt"], begins_anew);
    }
}

#[tokio::test]
async fn the_prompt_is_counted_even_if_we_hang_up_early() {
    let frames = json!([piece(1, " long", None), piece(0, " short", Some("stop"))]);
    let server = serve("vllm", Answer::events(&frames).stalling()).await;
    let samples = Samples::start(&server.open("openai").await, drafts(2));
    samples.cancel(1);
    let run = Run::collect(samples).await;
    assert_eq!((&*run.reply().text, run.usage.prompt_tokens), ("def f(): short", 40));
    assert_eq!(server.bodies()[0]["stream_options"]["continuous_usage_stats"], true);
}

#[tokio::test]
async fn output_is_counted_even_if_the_servers_total_never_comes() {
    let piece = |index: usize, text: &str, finish: Option<&str>| json!({ "choices": [{ "index": index, "delta": { "content": text }, "finish_reason": finish }] });
    let frames = json!([piece(1, " a", None), piece(1, "b", None), piece(0, " c", Some("stop"))]);
    let server = serve("sglang", Answer::events(&frames).stalling()).await;
    let samples = Samples::start(&server.open("openai").await, drafts(2));
    samples.cancel(1);
    assert_eq!(Run::collect(samples).await.usage.output_tokens, 3);
}

#[tokio::test]
async fn a_choice_is_enforced_in_each_engines_own_field() {
    let choices = vec!["yes".to_owned(), "no".to_owned()];
    for (engine, field, value) in [
        ("vllm", "structured_outputs", json!({ "choice": choices })),
        ("sglang", "ebnf", json!(smidge_model::dialect::choice_grammar(&choices))),
    ] {
        let server = serve(engine, Answer::says("no")).await;
        let constraint = Constraint::Choice(choices.clone());
        let request = Request { constraint, temperature: Some(0.0), ..with_tools(ask("Well?")) };
        assert_eq!(Run::of(&server.open("openai").await, request).await.reply().text, "no");
        let body = &server.bodies()[0];
        assert_eq!(
            [&body[field], &body["tool_choice"], &body["temperature"]],
            [&value, &json!("none"), &json!(0.0)]
        );
    }
}

#[tokio::test]
async fn one_client_takes_at_most_eight_of_llama_servers_slots() {
    let props = json!({ "total_slots": 32, "default_generation_settings": {} });
    let server = Scripted::start(json!({ "/props": props, "/infill": {} }), []).await;
    assert_eq!(server.open("openai").await.capabilities().width, 8);
}

#[tokio::test]
async fn a_llama_server_that_takes_no_n_is_asked_for_one_candidate_at_a_time() {
    let props = json!({ "total_slots": 8, "system_prompt": "", "default_generation_settings": {} });
    let server = Scripted::start(json!({ "/props": props, "/infill": {} }), []).await;
    assert_eq!(server.open("openai").await.capabilities().width, 1);
}
