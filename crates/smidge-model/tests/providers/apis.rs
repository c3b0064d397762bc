//! What every API must do alike. Each fixture streams the same reply in its API's own way: a
//! thought, a sentence and two calls.

use std::collections::HashSet;
use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde::Deserialize;
use serde_json::{Value, json};
use smidge_model::{Constraint, Endpoint, Finish, Request};
use smidge_protocol::{Message, Native, Reply, ToolCall, Usage};

use crate::run::{self, Run, ask, with_tools};
use crate::scripted::{Answer, KEY, Scripted};

const PROVIDERS: [&str; 8] =
    ["anthropic", "cohere", "gemini", "mistral", "ollama", "openai", "openrouter", "responses"];

#[derive(Deserialize)]
pub(crate) struct Fixture {
    #[serde(skip)]
    provider: &'static str,
    route: String,
    key_header: String,
    /// The body's field for the conversation.
    history: String,
    pub cards: Value,
    pub stream: Value,
    /// Members that some object of the next request must have.
    returned: Value,
    embeddings: Option<Value>,
}

impl Fixture {
    pub(crate) fn of(provider: &'static str) -> Self {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/providers/fixtures");
        let text = std::fs::read(folder.join(format!("{provider}.json"))).unwrap();
        Self { provider, ..serde_json::from_slice(&text).unwrap() }
    }

    pub(crate) fn answer(&self) -> Answer {
        if self.provider == "ollama" {
            Answer::lines(&self.stream)
        } else {
            Answer::events(&self.stream)
        }
    }

    pub(crate) async fn serve(&self, times: usize) -> Scripted {
        Scripted::start(self.cards.clone(), vec![self.answer(); times]).await
    }
}

pub(crate) fn task() -> Request {
    Request {
        thinking_tokens: 500,
        temperature: Some(0.2),
        ..with_tools(ask("Compare a.py and b.py."))
    }
}

/// The request that follows `reply`, with a result for each call.
pub(crate) fn answered(mut request: Request, reply: &Reply) -> Request {
    request.messages.push(Message::Assistant(reply.clone()));
    let result = |call: &ToolCall| Message::Tool {
        id: call.id.clone(),
        tool: call.tool.clone(),
        output: format!("text of {}", call.args["path"].as_str().unwrap_or_default()),
    };
    request.messages.extend(reply.calls.iter().map(result));
    request
}

fn objects(value: &Value) -> Vec<&Value> {
    match value {
        Value::Object(members) => {
            [value].into_iter().chain(members.values().flat_map(objects)).collect()
        }
        Value::Array(items) => items.iter().flat_map(objects).collect(),
        _ => Vec::new(),
    }
}

fn has(body: &Value, members: &Value) -> bool {
    let members = members.as_object().unwrap();
    objects(body).iter().any(|object| members.iter().all(|(name, value)| object[name] == *value))
}

/// The ids of a body's calls, and those that its results name.
fn ids(body: &Value) -> [Vec<&str>; 2] {
    let (mut calls, mut results) = (Vec::new(), Vec::new());
    for object in objects(body) {
        match object["type"].as_str() {
            Some("function" | "tool_use") => calls.extend(object["id"].as_str()),
            Some("function_call") => calls.extend(object["call_id"].as_str()),
            Some("function_call_output") => results.extend(object["call_id"].as_str()),
            _ => results.extend(object["tool_call_id"].as_str().or(object["tool_use_id"].as_str())),
        }
        calls.extend(object["functionCall"]["id"].as_str());
        results.extend(object["functionResponse"]["id"].as_str());
    }
    [calls, results]
}

#[tokio::test]
async fn a_reply_streams_with_its_thinking_calls_and_usage() {
    for provider in PROVIDERS {
        let fixture = Fixture::of(provider);
        let server = fixture.serve(1).await;
        let model = server.open(provider).await;
        let can = model.capabilities();
        assert_eq!((can.window, can.drives_tools, &can.host), (50_000, true, &None), "{provider}");

        let run = Run::of(&model, task()).await;
        let reply = run.reply();
        assert_eq!((&*reply.thinking, &*reply.text), ("Two files.", "I will look."), "{provider}");
        assert_eq!((&run.streamed, run.replies[0].1), (&reply.text, Finish::Stop), "{provider}");
        let calls: Value = reply.calls.iter().map(|call| json!([call.tool, call.args])).collect();
        assert_eq!(
            calls,
            json!([["read", { "path": "a.py" }], ["read", { "path": "b.py" }]]),
            "{provider}"
        );
        let cached_tokens = if provider == "ollama" { 0 } else { 60 };
        assert_eq!(
            run.usage,
            Usage { prompt_tokens: 100, cached_tokens, ..Usage::output(30) },
            "{provider}"
        );

        let [post] = &server.posts()[..] else { panic!("{provider} asks once") };
        assert_eq!(post.path, fixture.route);
        assert!(post.headers[&fixture.key_header].ends_with(KEY), "{provider}");
        let has_null = |object: &&Value| object.as_object().unwrap().values().any(Value::is_null);
        assert_eq!(objects(&post.body).into_iter().find(has_null), None, "{provider}");
    }
}

#[tokio::test]
async fn each_request_begins_with_the_last_and_returns_its_reasoning() {
    for provider in PROVIDERS {
        let fixture = Fixture::of(provider);
        let server = fixture.serve(4).await;
        let mut request = task();
        for step in 0..4 {
            // As when a stored session is resumed.
            let model = server.open(provider).await;
            let stored =
                serde_json::to_string(Run::of(&model, request.clone()).await.reply()).unwrap();
            request = answered(request, &serde_json::from_str(&stored).unwrap());
            if step == 1 {
                request.messages.push(Message::user("Mind the imports."));
            }
        }
        let bodies = server.bodies();
        for [earlier, later] in bodies.array_windows() {
            let history = |body: &Value| body[&fixture.history].to_string();
            assert!(
                history(later).starts_with(history(earlier).trim_end_matches(']')),
                "{provider}"
            );
            assert_eq!(earlier["tools"].to_string(), later["tools"].to_string());
            assert!(has(later, &fixture.returned), "{provider}: {later}");
            let [calls, results] = ids(later);
            assert_eq!(calls, results, "{provider}");
            assert_eq!(calls.iter().collect::<HashSet<_>>().len(), calls.len(), "{provider}");
        }
        let thoughts = |body: &Value| body.to_string().matches("c2lnbmVk").count();
        assert_eq!(thoughts(&bodies[3]), 3 * thoughts(&bodies[1]), "{provider}");
    }
}

#[tokio::test]
async fn another_models_history_is_made_acceptable() {
    let call = |id: &str, tool: &str, args| ToolCall { id: id.into(), tool: tool.into(), args };
    let foreign = Reply {
        calls: vec![
            call("", "read", json!({ "path": "a.py" })),
            call("", "functions.read", json!("{\"path\": \"b")),
            call("functions.read:0", "read", json!({})),
        ],
        native: Some(Native {
            owner: "other".into(),
            data: json!({ "items": [{ "text": "SECRET" }] }),
        }),
        ..Reply::default()
    };
    let mut request = answered(answered(task(), &Reply::default()), &foreign);
    request.messages.insert(3, Message::system("Go on."));
    request.constraint = Constraint::Call;
    request.stop = ["\n", "a1", "a2", "a3", "a4", "a5"].map(String::from).into();
    for provider in PROVIDERS {
        let server = Fixture::of(provider).serve(1).await;
        Run::of(&server.open(provider).await, request.clone()).await.reply();
        let body = &server.bodies()[0];
        let [calls, results] = ids(body);
        let expected =
            if provider == "gemini" { &[][..] } else { &["c00000000", "c00000001", "c00000002"] };
        assert_eq!((&calls[..], &results[..]), (expected, expected), "{provider}");
        for absent in ["SECRET", "functions.read", "\"text\":\"\""] {
            assert!(!body.to_string().contains(absent), "{provider}: {body}");
        }
        assert!(body.to_string().matches("\"system\"").count() <= 1, "{provider}");
        let unsigned = json!({ "thoughtSignature": "skip_thought_signature_validator" });
        assert_eq!(has(body, &unsigned), provider == "gemini");
    }
}

#[tokio::test]
async fn texts_are_embedded_in_order() {
    for provider in PROVIDERS {
        let Fixture { cards, embeddings, .. } = Fixture::of(provider);
        let server =
            Scripted::start(cards, embeddings.clone().map(|body| Answer::json(200, body))).await;
        let vectors = server.open(provider).await.embed(&["one".into(), "two".into()]).await;
        match embeddings {
            Some(_) => assert_eq!(vectors.unwrap(), [[1.0, 0.0], [0.0, 1.0]], "{provider}"),
            None => assert_eq!(vectors.unwrap_err().cause, "m gives no embeddings"),
        }
    }
}

#[tokio::test]
async fn a_reported_output_cap_is_kept() {
    for (provider, budget) in [
        ("anthropic", "/max_tokens"),
        ("gemini", "/generationConfig/maxOutputTokens"),
        ("openrouter", "/max_tokens"),
    ] {
        let server = Fixture::of(provider).serve(1).await;
        let request = Request { max_tokens: 9000, thinking_tokens: 9000, ..task() };
        Run::of(&server.open(provider).await, request).await.reply();
        let body = &server.bodies()[0];
        assert_eq!(body.pointer(budget).unwrap(), 4000);
        assert!(body["thinking"]["budget_tokens"].as_u64() < Some(4000));
    }
}

async fn run_once(fixture: &Fixture, answer: Answer) -> Run {
    let server = Scripted::start(fixture.cards.clone(), [answer]).await;
    let model = run::open(fixture.provider, Endpoint { retries: 0, ..server.endpoint() }).await;
    Run::of(&model, task()).await
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

/// Replaces the value that comes `place` values into `value`, counting depth first.
fn replace(value: &mut Value, place: &mut usize, with: &Value) {
    *place = place.wrapping_sub(1);
    match value {
        _ if *place == 0 => value.clone_from(with),
        Value::Object(members) => {
            members.values_mut().for_each(|inner| replace(inner, place, with))
        }
        Value::Array(items) => items.iter_mut().for_each(|inner| replace(inner, place, with)),
        _ => {}
    }
}

proptest! {
    #![proptest_config(Config { cases: 400, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_stream_cut_anywhere_gives_every_call_or_none(provider in 0..PROVIDERS.len(), share in 0.0..1.0) {
        let fixture = Fixture::of(PROVIDERS[provider]);
        let mut answer = fixture.answer();
        answer.body.truncate((answer.body.len() as f64 * share) as usize);
        let run = block_on(run_once(&fixture, answer));
        match &run.replies[..] {
            [] => prop_assert!(run.problem().cause.contains("broke off"), "{run:?}"),
            _ => prop_assert_eq!(&run.reply().calls[1].args, &json!({ "path": "b.py" })),
        }
    }

    #[test]
    fn a_value_of_the_wrong_type_ends_in_a_reply_or_a_problem(
        provider in 0..PROVIDERS.len(),
        mut place in 2..130usize,
        with in prop::sample::select(vec![json!(null), json!("é"), json!(1e30), json!([7]), json!({})]),
    ) {
        let mut fixture = Fixture::of(PROVIDERS[provider]);
        replace(&mut fixture.stream, &mut place, &with);
        let run = block_on(run_once(&fixture, fixture.answer()));
        prop_assert_eq!(run.replies.len() + run.problem.iter().count(), 1, "{:?}", run);
    }
}
