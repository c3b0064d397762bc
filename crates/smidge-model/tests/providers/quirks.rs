//! What sets one server apart from the others.

use std::time::Duration;

use serde_json::{Value, json};
use smidge_model::{
    Delta, Endpoint, Found, LocalServer, Providers, Request, Samples, discover_at, ollama,
};
use smidge_protocol::Message;

use crate::apis::{Fixture, answered, task};
use crate::run::{self, Run, ask};
use crate::scripted::{Answer, Scripted};

fn llama_server() -> Value {
    json!({ "/props": { "total_slots": 2, "default_generation_settings": { "n_ctx": 4096 } }, "/infill": {} })
}

fn piece(index: usize, content: &str, finish: Option<&str>) -> Value {
    json!({ "choices": [{ "index": index, "delta": { "content": content }, "finish_reason": finish }] })
}

#[tokio::test]
async fn a_plain_server_gets_only_the_common_fields_and_may_answer_in_one_piece() {
    let whole =
        json!({ "choices": [{ "message": { "content": "Hello" }, "finish_reason": "stop" }] });
    let no_reason = json!([piece(0, "Hello", None), "[DONE]"]);
    let (server, model) =
        Scripted::chat([Answer::json(200, whole), Answer::events(&no_reason)]).await;
    for _ in 0..2 {
        assert_eq!(Run::of(&model, ask("Hi")).await.reply().text, "Hello");
    }
    let fields: Vec<_> = server.bodies()[0].as_object().unwrap().keys().cloned().collect();
    assert_eq!(fields, ["model", "messages", "max_tokens", "stream", "stream_options"]);
}

#[tokio::test]
async fn events_may_follow_a_bom_span_lines_and_have_other_fields() {
    let body = "\u{feff}data:{\"choices\": [{\"delta\":\r\nnew: 1\ndata: {\"content\": \"Hi\"}}]}\n\n\
        event: ping\n\ndata: [DONE]\n\n";
    let (_server, model) = Scripted::chat([Answer::new(200, "text/event-stream", body)]).await;
    assert_eq!(Run::of(&model, ask("Hi")).await.reply().text, "Hi");
}

#[tokio::test]
async fn absurd_counts_of_tokens_still_add_up() {
    let usage = json!({ "prompt_tokens": 1e30, "completion_tokens": 1e30 });
    let answer = Answer::deltas(&[json!({ "content": "Hi" })], "stop", usage);
    let (_server, model) = Scripted::chat([answer]).await;
    let usage = Run::of(&model, ask("Hi")).await.usage;
    assert_eq!(usage.prompt_tokens + usage.output_tokens, 2 * u32::MAX as usize);
}

#[tokio::test]
async fn an_address_works_however_much_of_it_is_typed() {
    for (provider, typed, route) in [
        ("openai", "/v1/", "/v1/chat/completions"),
        ("openai", "/v1/chat/completions", "/v1/chat/completions"),
        ("openai", "/x?api-version=1", "/x/chat/completions?api-version=1"),
        ("anthropic", "/gateway", "/gateway/v1/messages"),
        ("anthropic", "/gateway/v1", "/gateway/v1/messages"),
        ("ollama", "/v1", "/api/chat"),
    ] {
        let server = Fixture::of(provider).serve(1).await;
        let model =
            run::open(provider, run::endpoint("m", &format!("{}{typed}", server.url))).await;
        Run::of(&model, task()).await.reply();
        assert_eq!(server.posts()[0].path, route);
        assert!(!server.posts()[0].headers.contains_key("authorization"));
    }
}

#[tokio::test]
async fn calls_without_an_index_or_id_stay_apart() {
    let call = |path| json!({ "tool_calls": [{ "function": { "name": "read", "arguments": json!({ "path": path }).to_string() } }] });
    let (_server, model) =
        Scripted::chat([Answer::deltas(&[call("a"), call("b")], "stop", Value::Null)]).await;
    let run = Run::of(&model, task()).await;
    assert_eq!(
        run.reply().calls.iter().map(|call| &call.args["path"]).collect::<Vec<_>>(),
        ["a", "b"]
    );
}

#[tokio::test]
async fn a_stop_that_the_server_ignores_ends_the_reply() {
    let frames = json!([piece(0, "café E", None), piece(0, "ND more", None)]);
    let (_server, model) = Scripted::chat([Answer::events(&frames).stalling()]).await;
    let run = Run::of(&model, Request { stop: vec!["END".into()], ..ask("Hi") }).await;
    assert_eq!((&*run.reply().text, &*run.streamed), ("café END", "café END"));
}

#[tokio::test]
async fn only_unfinished_candidates_are_asked_for_again_and_an_echoed_prefill_counts_once() {
    let first = json!([piece(0, "def f(): a", Some("stop")), piece(1, " lost", None)]);
    let second = json!([piece(0, " b", Some("stop"))]);
    let server = Scripted::start(llama_server(), [first, second].iter().map(Answer::events)).await;
    let request = Request { candidates: 2, prefill: "def f():".into(), ..ask("Write f.") };
    let run = Run::of(&server.open("openai").await, request).await;
    let done = run.deltas.iter().filter_map(|delta| match delta {
        Delta::Done { candidate, reply, .. } => Some((*candidate, &*reply.text)),
        _ => None,
    });
    assert_eq!(done.collect::<Vec<_>>(), [(0, "def f(): a"), (1, "def f(): b")]);
    assert_eq!(
        server.bodies().iter().map(|body| body["n"].clone()).collect::<Value>(),
        json!([2, null])
    );
}

#[tokio::test]
async fn we_hang_up_once_the_rest_are_cancelled() {
    let frames = json!([piece(1, "long", None), piece(0, "short", Some("stop"))]);
    let server = Scripted::start(llama_server(), [Answer::events(&frames).stalling()]).await;
    let samples =
        Samples::start(&server.open("openai").await, Request { candidates: 2, ..ask("Hi") });
    samples.cancel(1);
    assert_eq!(Run::collect(samples).await.reply().text, "short");
}

#[tokio::test]
async fn each_server_fills_in_the_middle_in_its_own_way() {
    let mut cards = llama_server();
    cards.as_object_mut().unwrap().remove("/infill");
    let answers = [
        Answer::error(400, "\"input_prefix\" is required"),
        Answer::events(&json!([{ "content": "mid" }, { "stop": true, "stop_type": "eos" }])),
    ];
    let generated = Answer::lines(&json!([{ "response": "mid" }, { "done": true }]));
    for (provider, cards, answers, route, fields) in [
        ("openai", cards, answers.to_vec(), "/infill", ["input_prefix", "input_suffix"]),
        (
            "ollama",
            Fixture::of("ollama").cards,
            vec![generated],
            "/api/generate",
            ["prompt", "suffix"],
        ),
        (
            "mistral",
            Fixture::of("mistral").cards,
            vec![Answer::says("mid")],
            "/v1/fim/completions",
            ["prompt", "suffix"],
        ),
    ] {
        let server = Scripted::start(cards, answers).await;
        assert_eq!(
            Run::infill(&server.open(provider).await, "pre", "post").await.reply().text,
            "mid"
        );
        let post = server.posts().pop().unwrap();
        assert_eq!(post.path, route);
        assert_eq!(fields.map(|field| &post.body[field]), ["pre", "post"]);
    }
}

#[tokio::test]
async fn truncation_is_turned_off_and_caching_on() {
    for (provider, pointer, value) in [
        ("ollama", "/truncate", json!(false)),
        ("ollama", "/shift", json!(false)),
        ("ollama", "/options/num_ctx", json!(50_000)),
        ("openrouter", "/plugins", json!([{ "id": "context-compression", "enabled": false }])),
        ("anthropic", "/cache_control/type", json!("ephemeral")),
        ("responses", "/store", json!(false)),
    ] {
        let server = Fixture::of(provider).serve(1).await;
        Run::of(&server.open(provider).await, task()).await.reply();
        assert_eq!(server.bodies()[0].pointer(pointer), Some(&value));
    }
}

#[tokio::test]
async fn anthropic_gets_the_form_of_thinking_that_the_model_takes() {
    let mut fixture = Fixture::of("anthropic");
    for (adaptive, thinking) in [
        (false, json!({ "type": "enabled", "budget_tokens": 1024 })),
        (true, json!({ "type": "adaptive", "display": "summarized" })),
    ] {
        let forms = &mut fixture.cards["/v1/models/m"]["capabilities"]["thinking"]["types"];
        forms["adaptive"]["supported"] = adaptive.into();
        let server = fixture.serve(1).await;
        Run::of(&server.open("anthropic").await, task()).await.reply();
        let body = &server.bodies()[0];
        assert_eq!((&body["thinking"], body.get("temperature")), (&thinking, None));
    }
}

#[tokio::test]
async fn anthropics_thinking_stays_behind_once_its_prefix_has_changed_or_it_is_refused() {
    let fixture = Fixture::of("anthropic");
    let refusal = Answer::error(400, "Invalid `signature` in `thinking` block");
    let answers = [fixture.answer(), fixture.answer(), refusal, fixture.answer()];
    let server = Scripted::start(fixture.cards, answers).await;
    let model = server.open("anthropic").await;
    let next = answered(task(), Run::of(&model, task()).await.reply());
    let mut compacted = next.clone();
    compacted.messages[1] = Message::user("A summary.");
    Run::of(&model, compacted).await.reply();
    Run::of(&model, next).await.reply();
    let first_block = |body: &Value| body["messages"][1]["content"][0]["type"].clone();
    assert_eq!(
        server.bodies()[1..].iter().map(first_block).collect::<Vec<_>>(),
        ["text", "thinking", "text"]
    );
}

#[tokio::test]
async fn lm_studio_reports_its_window_or_is_given_one() {
    let instance = json!({ "id": "m", "config": { "context_length": 4096 } });
    for (instances, window, loads) in [(json!([instance]), 4096, 0), (json!([]), 8192, 1)] {
        let model = json!({
            "key": "m",
            "max_context_length": 8192,
            "loaded_instances": instances,
            "capabilities": { "trained_for_tool_use": false },
        });
        let cards = json!({ "/api/v1/models": { "models": [model] } });
        let server = Scripted::start(cards, [Answer::json(200, json!({}))]).await;
        let model = run::open("openai", Endpoint { window: Some(9000), ..server.endpoint() }).await;
        assert_eq!(
            (model.capabilities().window, model.capabilities().drives_tools),
            (window, false)
        );
        assert_eq!(server.bodies(), vec![json!({ "model": "m", "context_length": 8192 }); loads]);
    }
}

#[tokio::test]
async fn only_a_model_that_a_whole_list_lacks_is_refused() {
    for (id, has_more, is_refused) in [
        ("other", false, true),
        ("other", true, false),
        ("models/M", false, false),
        ("m@q4", false, false),
        ("relay/*", false, false),
    ] {
        let cards = json!({ "/v1/models": { "data": [{ "id": id }], "has_more": has_more } });
        let server = Scripted::start(cards, []).await;
        let opened = Providers::builtin().open("openai", server.endpoint()).await;
        assert_eq!(opened.is_err_and(|it| it.cause.contains("lists no model")), is_refused, "{id}");
    }
}

#[tokio::test]
async fn ollamas_cloud_models_are_marked_and_never_offered() {
    let cloud = json!({ "name": "big:latest", "remote_host": "https://cloud.example:443" });
    let models = json!([cloud, { "name": "huge:120b-cloud" }, { "name": "nomic-embed-text:latest" }, { "name": "small:4b" }]);
    let ollama =
        Scripted::start(json!({ "/api/show": cloud, "/api/tags": { "models": models } }), []).await;
    assert_eq!(ollama.open("ollama").await.capabilities().host.as_deref(), Some("cloud.example"));

    let studio =
        json!({ "data": [{ "id": "coder", "type": "llm" }, { "id": "e", "type": "embeddings" }] });
    let other =
        Scripted::start(json!({ "/api/v0/models": studio, "/v1/models": studio }), []).await;
    let addresses = [
        (LocalServer::Ollama, &*ollama.url),
        (LocalServer::LlamaServer, &*other.url),
        (LocalServer::LmStudio, &*other.url),
    ];
    let found = |server, model: &str, base_url| Found { server, model: model.into(), base_url };
    let expected = [
        found(LocalServer::Ollama, "ollama:small:4b", ollama.url.clone()),
        found(LocalServer::LmStudio, "openai:coder", format!("{}/v1", other.url)),
    ];
    assert_eq!(discover_at(&addresses, Duration::from_secs(60)).await, expected);
}

#[tokio::test]
async fn discovery_does_not_wait_for_a_silent_port() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    assert_eq!(discover_at(&[(LocalServer::Ollama, &url)], Duration::from_millis(50)).await, []);
}

#[test]
fn ollamas_store_lists_only_models_whose_weights_are_there() {
    let store = tempfile::tempdir().unwrap();
    let write = |path: &str, content: String| {
        let path = store.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    };
    write("blobs/sha256-ab", "GGUF".into());
    write("manifests/registry.ollama.ai/library/broken/latest", "{".into());
    for (manifest, hash) in [
        ("hf.co/me/tuned/Q4", "ab"),
        ("registry.ollama.ai/library/gone/latest", "cd"),
        ("registry.ollama.ai/library/small/4b", "ab"),
        ("registry.ollama.ai/me/own/latest", "ab"),
    ] {
        let layer = json!({ "mediaType": "application/vnd.ollama.image.model", "digest": format!("sha256:{hash}") });
        write(&format!("manifests/{manifest}"), json!({ "layers": [layer] }).to_string());
    }
    let held = ollama::held_in(store.path());
    let names: Vec<_> = held.iter().map(|model| &model.name).collect();
    assert_eq!(names, ["hf.co/me/tuned:Q4", "small:4b", "me/own:latest"]);
    assert_eq!(held[0].path, store.path().join("blobs/sha256-ab"));
}
