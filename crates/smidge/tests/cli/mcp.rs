use std::process::Command;

use rustix::process::Signal;
use serde_json::json;

use crate::scene::*;

/// It has over a hundred tools.
pub(crate) const SERVER: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../smidge-agent/tests/engine/mcp_server.py");

/// The server and its child ignore SIGTERM, and have the workspace in their command lines.
fn with_server() -> (Scene, String) {
    let scene = Scene::new();
    let mark = format!("mark:{}", scene.root.display());
    let server = json!({ "command": "python3", "args": [SERVER, "stubborn", mark] });
    scene.write(".mcp.json", &json!({ "mcpServers": { "lab": server } }).to_string());
    (scene, mark)
}

#[test]
fn a_projects_server_runs_once_it_is_trusted_or_named_by_the_flag() {
    let (scene, mark) = with_server();
    let add = ["--permissions", "full", "tool", "mcp__lab__add", r#"{"a": 1, "b": 2}"#];
    assert_eq!((scene.run(&add).status, &*scene.read("started")), (1, "(missing)"));
    assert_eq!(scene.run(&[&add[..], &["--mcp-config", ".mcp.json"]].concat()).ok().stdout, "3\n");
    scene.run(&["config", "trust"]).ok();
    assert_eq!(scene.run(&add).ok().stdout, "3\n");
    wait_until(|| processes(&mark).is_empty());
    scene.run(&["--mcp-config", "gone.json", "config"]).fails(2, "gone.json");
}

#[test]
fn of_two_names_that_become_one_the_first_stands_and_the_other_is_named() {
    let scene = Scene::new();
    let server = json!({ "command": "python3", "args": [SERVER, "old"] });
    let servers = json!({ "my.lab": server, "my lab": { "command": "false" } });
    scene.write(".mcp.json", &json!({ "mcpServers": servers }).to_string());
    let ran = scene.run(&["--trust", "tool", "mcp_find", r#"{"query": "forecast"}"#]).ok();
    assert!(ran.stdout.starts_with("mcp__my_lab__weather_forecast: Get the forecast"), "{ran:?}");
    assert!(ran.stderr.contains("`my lab`") && ran.stderr.contains("Weather/Forecast"), "{ran:?}");
}

#[test]
fn a_server_gets_none_of_smidges_keys() {
    let (scene, _) = with_server();
    let mut command = scene.command(&["--trust", "--permissions", "full", "tool", "mcp__lab__env"]);
    let seen = Ran::of(command.env("OPENAI_API_KEY", "a1b2c3d4e5").spawn().unwrap()).ok().stdout;
    assert!(seen.contains("PATH") && !seen.contains("OPENAI_API_KEY"), "{seen}");
}

#[test]
fn no_server_outlives_a_smidge_that_is_stopped() {
    for signal in [Signal::INT, Signal::KILL] {
        let (scene, mark) = with_server();
        let smidge = scene.start(&["--trust", "--permissions", "full", "tool", "mcp__lab__hang"]);
        wait_until(|| processes(&mark).len() >= 2);
        send(smidge.id(), signal);
        Ran::of(smidge);
        wait_until(|| processes(&mark).is_empty());
    }
}

/// Its scenario `sse-retry` is left out here, since that measures time.
#[test]
fn the_conformance_suites_client_scenarios_pass() {
    let Some(folder) = crate::needs::variable("SMIDGE_TEST_MCP") else { return };
    let Some(node) = crate::needs::variable("SMIDGE_TEST_NODE_22") else { return };
    let scene = Scene::new();
    let client = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/mcp_client.sh");
    let client = format!("{client} {}", env!("CARGO_BIN_EXE_smidge"));
    for scenario in ["initialize", "tools_call"] {
        let mut suite = Command::new(&node);
        suite.arg(format!("{folder}/conformance")).current_dir(&scene.root);
        let ran =
            suite.args(["client", "--command", &client, "--scenario", scenario]).output().unwrap();
        assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
    }
}

#[test]
fn the_reference_client_has_a_failing_test_found_and_fixed() {
    let Some(programs) = crate::needs::variable("SMIDGE_TEST_MCP") else { return };
    let scene = Scene::new();
    scene.write("calc.py", "def double(x):\n    return x + 3\n");
    scene.write("check.py", "from calc import double\nassert double(5) == 10\n");
    scene.script([json!("```python\ndef double(x):\n    return x * 2\n```")]);
    let client = r#"
        const sdk = (name) => require(`@modelcontextprotocol/sdk/client/${name}.js`);
        const [command, ...args] = process.argv.slice(1);
        const client = new (sdk("index").Client)({ name: "test", version: "1" });
        (async () => {
          await client.connect(new (sdk("stdio").StdioClientTransport)({ command, args, env: process.env }));
          console.log((await client.listTools()).tools.map((tool) => tool.name).join());
          const test = "python3 check.py";
          for (const [name, given] of [["suspects", { test }], ["cover", {}], ["fix", { test }]]) {
            const { isError, content } = await client.callTool({ name, arguments: given });
            console.log(isError, content[0].text.split("\n").pop());
          }
          await client.close();
        })()"#;
    let smidge = scene.command(&["mcp"]);
    let mut node = Command::new("node");
    node.args(["-e", client, "--"]).arg(smidge.get_program()).args(smidge.get_args());
    node.envs(smidge.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let output =
        node.env("NODE_PATH", format!("{programs}/..")).current_dir(&scene.root).output().unwrap();
    let told = "fix,cover,find,suspects\nfalse calc.py:1 double\ntrue missing field `path`\nfalse Changed: calc.py\n";
    assert_eq!(String::from_utf8_lossy(&output.stdout), told, "{output:?}");
}
