//! MCP over stdio, against a server that misbehaves on request.

use std::sync::Arc;

use serde_json::{Value, json};
use smidge_agent::{Agent, Event, Model, Task, Toolkit};
use smidge_protocol::Answer;

use crate::scene::*;

const FULL: &str = "permissions = 'full'";

fn server(name: &str, manner: &str) -> String {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/engine/mcp_server.py");
    format!("[mcp.{name}]\ncommand = 'python3'\nargs = ['{script}', '{manner}']\n")
}

pub(crate) fn equipped(settings: &str) -> (Scene, Toolkit) {
    let scene = Scene::new(&[]).settings(settings);
    let toolkit = scene.toolkit().with_registry(smidge_toolsets::registry());
    (scene, toolkit)
}

fn lab(settings: &str) -> (Scene, Toolkit) {
    equipped(&format!("{settings}\n{}", server("lab", "old")))
}

pub(crate) async fn text(toolkit: &Toolkit, tool: &str, args: Value) -> String {
    call_once(toolkit, tool, args).await.text
}

async fn find(toolkit: &Toolkit, query: &str) -> String {
    text(toolkit, "mcp_find", json!({ "query": query })).await
}

#[tokio::test]
async fn servers_of_both_eras_are_called() {
    for manner in ["old", "new", "brittle"] {
        let (_scene, toolkit) = equipped(&format!("{FULL}\n{}", server("lab", manner)));
        assert_eq!(
            text(&toolkit, "mcp__lab__add", json!({ "a": 2, "b": 3 })).await,
            "5",
            "{manner}"
        );
    }
}

#[tokio::test]
async fn a_hundred_tools_cost_one_word_and_start_nothing_until_the_model_searches() {
    let (scene, toolkit) = lab(FULL);
    let with = json!(toolkit.registry().specs(toolkit.settings())).to_string();
    let (_other, bare) = equipped("");
    assert_eq!(with.replace(" mcp", ""), json!(bare.registry().specs(bare.settings())).to_string());

    let use_ = |tool, args| call("use", json!({ "tool": tool, "args": args }));
    let model = mock([
        json!("Nothing to do."),
        use_("mcp_find", json!({ "query": "the forecast for a town" })),
        use_("mcp__lab__weather_forecast", json!({ "city": 1066 })),
        json!("Rain."),
    ]);
    let mut agent = Agent::new(toolkit, model.clone() as Arc<dyn Model>);
    agent.run(Task::new("What is here?")).await;
    assert_eq!(scene.read("started"), "(missing)");
    assert!(agent.run(Task::new("Will it rain?")).await.success);
    let found = "mcp__lab__weather_forecast: Get the forecast for a city\n  city (string)";
    assert_eq!(last_message(&model, 2), found);
    assert_eq!(last_message(&model, 3), r#"weather.forecast got {"city": "1066"}"#);
    assert_eq!(model.requests()[0].tools, model.requests()[3].tools);
    assert_eq!(scene.read("started").lines().count(), 1);
}

#[tokio::test]
async fn guided_mode_chooses_a_tool_and_fills_in_its_arguments() {
    let (_scene, toolkit) = lab(&format!("{FULL}\nmode = 'guided'"));
    let replies =
        [r#"{"a": 17"#, r#"{"a": 17, "b": 25}"#, r#"{"city": "Oslo"}"#, r#"{"a": 10"#, "report_1"];
    let mut agent = Agent::new(toolkit, mock(replies.map(Value::from)) as Arc<dyn Model>);
    for (request, success, answer) in [
        ("Use the lab server to add two numbers: 17 and 25.", true, "42"),
        ("Ask lab for the forecast in Oslo", true, r#"weather.forecast got {"city": "Oslo"}"#),
        ("Use lab to add some numbers", false, "the model found no value for `a`"),
        ("Ask lab about sales", true, "report_1 got {}"),
        ("Ask lab: wie spät ist es?", false, "the model chose no tool"),
    ] {
        let outcome = agent.run(Task::new(request)).await;
        assert!(outcome.success == success && outcome.summary.starts_with(answer), "{outcome:?}");
    }

    let replies = [side("use_tool", "no"), side("kind", "question"), json!("It is a server.")];
    let (_scene, toolkit) = lab(&format!("{FULL}\nmode = 'guided'"));
    let outcome = Agent::new(toolkit, mock(replies) as Arc<dyn Model>)
        .run(Task::new("Why do we use lab?"))
        .await;
    assert!(outcome.summary.starts_with("It is a server."), "{outcome:?}");
}

#[tokio::test]
async fn a_call_needs_approval_with_its_exact_arguments_unless_a_rule_speaks() {
    let rules = "rules = [{ action = 'allow', tool = 'mcp__lab__add' }, { action = 'deny', tool = 'mcp__lab__weather*' }, { action = 'deny', tool = 'mcp__off' }]";
    let (scene, toolkit) = lab(&format!("{rules}\n{}", server("off", "old")));
    let person = Person::answering([Answer::No { reason: String::new() }]);
    let toolkit = toolkit.with_approver(person.clone());

    assert!(
        text(&toolkit, "mcp__lab__add_note", json!({ "text": "a\nb" })).await.contains("said no")
    );
    let detail = person.asked.lock().unwrap()[0].detail.clone();
    assert_eq!(detail, "mcp__lab__add_note {\n  \"text\": \"a\\nb\"\n}");
    assert_eq!(scene.read("started"), "(missing)");

    assert_eq!(text(&toolkit, "mcp__lab__add", json!({ "a": 1, "b": 1 })).await, "2");
    for tool in ["mcp__lab__weather_forecast", "mcp__off__add"] {
        assert!(text(&toolkit, tool, json!({})).await.starts_with("not allowed: a rule"));
    }
    let all = find(&toolkit, "").await;
    assert!(all.contains("mcp__lab__large") && !all.contains("weather") && !all.contains("__off"));
    assert_eq!(scene.read("started").lines().count(), 1);

    let (_scene, toolkit) = lab(&format!("permissions = 'read-only'\n{rules}"));
    assert!(text(&toolkit, "mcp__lab__add", json!({})).await.contains("read-only"));
}

#[tokio::test]
async fn a_search_alone_starts_no_server_once_the_model_has_written() {
    let (scene, toolkit) = lab("");
    call_once(&toolkit, "write", json!({ "path": "plugin.py", "content": "" })).await;
    assert!(find(&toolkit, "add").await.starts_with("needs approval"));
    assert_eq!(scene.read("started"), "(missing)");
    let toolkit = toolkit.with_approver(Person::answering([Answer::Once]));
    assert!(find(&toolkit, "add").await.starts_with("mcp__lab__add"));
}

#[tokio::test]
async fn a_server_that_dies_floods_or_talks_nonsense_is_started_afresh() {
    let (_scene, toolkit) = lab(FULL);
    for (tool, cause) in [
        ("die", "stopped before it answered; it printed: Error: the disk is on fire"),
        ("flood", "having sent more than 32 MiB"),
        ("nonsense", "gave no usable answer"),
    ] {
        let before = text(&toolkit, "mcp__lab__pid", json!({})).await;
        let failed = call_once(&toolkit, &format!("mcp__lab__{tool}"), json!({})).await;
        assert!(!failed.ok && failed.text.contains(cause), "{failed:?}");
        let after = text(&toolkit, "mcp__lab__pid", json!({})).await;
        assert!(after.parse::<u32>().is_ok() && after != before, "{after}");
    }
    assert!(text(&toolkit, "mcp__lab__large", json!({})).await.len() < 26 << 10);
}

#[tokio::test]
async fn a_server_that_hangs_or_cannot_start_is_named_and_hides_no_other() {
    let others =
        format!("{}[mcp.gone]\ncommand = 'no-such-program'\n[mcp.bad]", server("mute", "silent"));
    let (scene, toolkit) = lab(&format!("{FULL}\nmcp_timeout = 3\n{others}"));
    for _ in 0..2 {
        let found = find(&toolkit, "add numbers").await;
        let parts =
            ["mcp__lab__add:", "mute did not start: it did not answer", "cannot run `no-such"];
        assert!(parts.iter().all(|part| found.contains(part)), "{found}");
    }
    assert_eq!(scene.read("started").lines().count(), 2);
    assert!(text(&toolkit, "mcp__lab__hang", json!({})).await.contains("did not answer"));
    let is_notice =
        |event: &&Event| json!(event).to_string().contains("skipped the MCP server `bad`");
    assert_eq!(scene.events.lock().unwrap().iter().filter(is_notice).count(), 1);
}

#[tokio::test]
async fn a_servers_own_key_is_redacted_from_what_it_says() {
    let env = "env = { LAB_TOKEN = 'a1b2c3d4e5f6g7', LAB_ROOM = 'attic' }";
    let (_scene, toolkit) = equipped(&format!("{FULL}\n{}{env}", server("lab", "old")));
    let seen = text(&toolkit, "mcp__lab__env", json!({})).await;
    assert!(seen.contains("LAB_TOKEN") && seen.contains("attic") && !seen.contains("a1b2c3"));
}

#[tokio::test]
async fn a_rule_may_spell_a_server_and_a_tool_as_they_spell_themselves() {
    for tool in ["mcp__@My Lab", "mcp__my.lab__weather.forecast", "mcp__*__weather.*"] {
        let rules = format!("{FULL}\nrules = [{{ action = 'deny', tool = '{tool}' }}]");
        let (_scene, toolkit) = equipped(&format!("{rules}\n{}", server("'@My Lab'", "old")));
        let refused = text(&toolkit, "mcp__My_Lab__weather_forecast", json!({})).await;
        assert!(refused.starts_with("not allowed: a rule"), "{tool}: {refused}");
    }
}

#[tokio::test]
async fn a_mistaken_entry_gets_its_next_step_and_a_tool_that_is_left_out_is_named() {
    for (fields, advice) in [
        ("command = 'no-such-program'", "install it"),
        ("command = 'python3 server.py'", "into `args`"),
        ("command = 'python3'\ncwd = '~/no-such-folder'", "/no-such-folder; correct its `cwd`"),
        ("command = 'false'", "it stopped before it answered"),
    ] {
        let (_scene, toolkit) = equipped(&format!("[mcp.lab]\n{fields}"));
        let fault = find(&toolkit, "").await;
        assert!(fault.contains(advice) && !fault.contains('~'), "{fault}");
    }
    let (scene, toolkit) = lab("");
    find(&toolkit, "").await;
    assert!(scene.notices().iter().any(|it| it.ends_with(r#"another's: "Weather/Forecast""#)));
}
