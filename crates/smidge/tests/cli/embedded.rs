//! The real worker, on SmolLM2-135M and on a tiny random hybrid model.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Child;
use std::sync::{LazyLock, Mutex, MutexGuard};

use rustix::process::Signal;
use serde_json::{Value, json};
use smidge_llama::{Embedded, Launcher, LocalModel, WorkerConfig, tiny};
use smidge_model::{Mock, Model};
use smidge_protocol::{Events, Message};

use crate::scene::*;

/// `./dev test` names the file. Otherwise it is downloaded, once.
fn model(variable: &str, name: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| {
        let mut pull = Scene::new().command(&["models", "pull", name]);
        let child = pull.current_dir("/").env("SMIDGE_HOME", env!("CARGO_TARGET_TMPDIR")).spawn();
        Ran::of(child.unwrap()).ok().stdout.trim().to_owned()
    })
}

const SIGN: &[u8] = include_bytes!("../../../smidge-model/tests/providers/fixtures/sign.png");

static SMALL: LazyLock<String> = LazyLock::new(|| model("SMIDGE_TEST_MODEL", "smollm2-135m"));

/// Workers that share a core slow each other down many times over, so these tests take turns, and
/// leave a core to the others.
pub(crate) fn scene() -> (MutexGuard<'static, ()>, Scene) {
    static TURN: Mutex<()> = Mutex::new(());
    let scene = Scene::new();
    scene.write(
        scene.home.join("settings.toml"),
        "threads = 1\nthinking_tokens = 16\nmax_tokens = 128",
    );
    (TURN.lock().unwrap_or_else(|poisoned| poisoned.into_inner()), scene)
}

fn hybrid(scene: &Scene) -> String {
    let path = scene.home.join("tiny.gguf");
    let template = std::env::var_os("SMIDGE_TEST_HYBRID_TEMPLATE")
        .map(|path| std::fs::read_to_string(path).unwrap());
    tiny::HYBRID.write(&path, template.as_deref().unwrap_or(tiny::TEMPLATE)).unwrap();
    path.display().to_string()
}

/// The flag by which the mock answers the side questions, which a tiny model would do at random.
pub(crate) fn read_by_mock(scene: &Scene) -> String {
    scene.script([]);
    format!("--role=fast=mock:{}/script.json", scene.home.display())
}

pub(crate) fn tokens(result: &Value, kind: &str) -> u64 {
    result["usage"][format!("{kind}_tokens")].as_u64().unwrap()
}

fn wait_for_event(child: &mut Child, kind: &str) {
    let mut lines = BufReader::with_capacity(1, child.stdout.as_mut().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().starts_with(&format!(r#"{{"type":"{kind}""#))));
}

#[test]
fn a_model_with_a_projector_reads_an_image_and_one_without_says_so() {
    let (_turn, scene) = scene();
    std::fs::write(scene.root.join("sign.png"), SIGN).unwrap();
    scene.script([]);
    let ask = |model: &str, more: &[&str]| {
        let role = format!("vision={model}");
        let question = "What word is written in sign.png?";
        scene.run(&[&["-p", question, "--role", &role, "--output", "json"], more].concat()).json()
    };
    let said = |result: &Value| result["summary"].as_str().unwrap().to_lowercase();
    let seeing = model("SMIDGE_TEST_VISION_MODEL", "hf:HuggingFaceTB/SmolVLM-256M-Instruct:Q8_0");

    scene.write("wrong.toml", "roles.vision.projector = 'calc.py'");
    let result = ask(&seeing, &["--settings", "wrong.toml"]);
    assert!(said(&result).contains("calc.py as this model's projector"), "{result}");
    let result = ask(&seeing, &[]);
    assert!(result["success"] == true && said(&result).contains("harbor"), "{result}");
    let result = ask(&SMALL, &[]);
    assert!(result["success"] == false && said(&result).contains("cannot see images"), "{result}");
}

#[test]
fn a_hybrid_model_sees_through_the_projector_beside_it_and_keeps_its_cache() {
    let (_turn, scene) = scene();
    let model = hybrid(&scene);
    tiny::write_projector(&scene.home.join("mmproj-F16.gguf")).unwrap();
    let dot = b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\0\0\0,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";
    std::fs::write(scene.root.join("dot.gif"), dot).unwrap();
    std::fs::write(scene.root.join("sign.png"), SIGN).unwrap();
    scene.write("short.toml", "roles.vision.max_tokens = 32");
    let run =
        |args: &[&str]| scene.run(&[args, &["-m", &model, "--settings", "short.toml"]].concat());
    let look = |path| run(&["tool", "image_ask", &json!({ "path": path }).to_string()]).ok().stdout;
    let greet = || one_turn(&scene, &model, "Say something.", &["--no-session"]);

    let before = greet();
    let first = look("sign.png");
    assert_ne!(look("dot.gif"), first);
    assert_eq!(look("sign.png"), first);
    assert!(tokens(&greet(), "cached") > tokens(&before, "prompt") * 9 / 10);
}

#[test]
fn the_imported_model_knows_python() {
    let (_turn, scene) = scene();
    scene.write(
        "add.py",
        "def add(a, b):\n    \"\"\"Return the sum of a and b.\"\"\"\n    return a\n",
    );
    let ran =
        scene.run(&["complete", "add.py", "--line", "3", "--column", "13", "-m", &SMALL]).ok();
    assert_eq!(ran.stdout, " + b\n");
    scene.write("word.py", &scene.read("add.py").replace("return a\n", "retu"));
    assert_eq!(
        scene.run(&["complete", "word.py", "--line", "3", "--column", "9", "-m", &SMALL]).stdout,
        "rn a + b\n"
    );
    let report = scene.run(&["doctor", "-m", &SMALL, "--output", "json"]).json();
    assert!(
        report["context"].as_str().unwrap().starts_with("8192 tokens")
            && report["threads"] == "1"
            && report["gpus"].is_string(),
        "{report}"
    );
}

#[test]
fn a_real_model_fixes_a_bug_in_guided_mode() {
    let (_turn, scene) = scene();
    scene.write(
        "calc.py",
        "def add(a, b):\n    \"\"\"Return the sum of a and b.\"\"\"\n    return a - b\n",
    );
    scene.write(
        "test_calc.py",
        "from calc import add\nassert add(2, 3) == 5\nassert add(7, 1) == 8\n",
    );
    let result = scene.run(&[&FIX[..], &["-m", &SMALL, "--output", "json"]].concat()).ok().json();
    assert!(
        result["verified"] == true && result["changed_files"] == json!(["calc.py"]),
        "{result}"
    );
}

/// One reply in the tool loop, and its result.
fn one_turn(scene: &Scene, model: &str, task: &str, session: &[&str]) -> Value {
    let limits =
        ["--mode", "tools", "--max-turns", "1", "--permissions", "read-only", &read_by_mock(scene)];
    scene
        .run(&[&["-p", task, "-m", model, "--output", "json"], &limits[..], session].concat())
        .json()
}

#[test]
fn a_follow_up_reads_only_its_new_tokens_even_on_a_new_worker() {
    for is_hybrid in [false, true] {
        let (_turn, scene) = scene();
        let model = if is_hybrid { hybrid(&scene) } else { SMALL.clone() };
        // By chance a reply may hold a broken call, which is rewritten and so has to be read again.
        let turn = |task: &str, session: &[&str]| {
            one_turn(&scene, &model, task, &[session, &["--temperature", "0"]].concat())
        };
        let mut last = turn("Say something.", &[]);
        assert_eq!(tokens(&last, "cached"), 0);
        for stops in [false, true] {
            let stop = || stops.then(|| scene.run(&["models", "stop"]).ok());
            stop();
            let next = turn("And again.", &["--continue"]);
            // All but the last token of a reply, and the few that close its thinking, are in the cache.
            let known = tokens(&last, "prompt") + tokens(&last, "output");
            assert!(tokens(&next, "cached") >= known - 2, "{last} {next}");
            last = next;

            stop();
            let another = turn("Something else.", &["--no-session"]);
            // All that is read is the request, and the note on where the model is. The hybrid's tokens are bytes.
            let most = if is_hybrid { 360 } else { 120 };
            assert!(tokens(&another, "prompt") - tokens(&another, "cached") < most, "{another}");
            assert!(tokens(&another, "cached") > 200, "{another}");
        }
    }
}

#[test]
fn a_new_worker_does_not_read_a_side_questions_examples_again() {
    let (_turn, scene) = scene();
    let args = [
        "-p",
        "Hello",
        "-m",
        &hybrid(&scene),
        "--no-session",
        "--max-turns",
        "1",
        "--output",
        "json",
    ];
    let [first, second] = [(); 2].map(|()| {
        let result = scene.run(&args).json();
        scene.run(&["models", "stop"]).ok();
        tokens(&result, "cached")
    });
    assert!(second > first + 1000, "{first} {second}");
}

#[test]
fn snapshots_are_private_and_exist_only_for_stored_sessions() {
    let (_turn, scene) = scene();
    let model = hybrid(&scene);
    let modes_once_stopped = || {
        scene.run(&["models", "stop"]).ok();
        let stored = walkdir::WalkDir::new(scene.home.join("snapshots")).min_depth(1);
        let mode = |entry: walkdir::DirEntry| entry.metadata().unwrap().mode() & 0o777;
        stored.into_iter().flatten().map(mode).collect::<Vec<_>>()
    };
    let delete = |result: &Value| {
        scene.run(&["sessions", "delete", result["session_id"].as_str().unwrap()]).ok();
    };
    one_turn(&scene, &model, "A secret.", &["--no-session"]);
    delete(&one_turn(&scene, &model, "Deleted before it is saved.", &[]));
    assert!(modes_once_stopped().is_empty());

    let stored = one_turn(&scene, &model, "Stored.", &[]);
    assert_eq!(modes_once_stopped(), [0o700, 0o600, 0o600]);
    delete(&stored);
    assert!(modes_once_stopped().is_empty());
}

#[test]
fn a_hybrid_model_thinks_within_its_budget() {
    let (_turn, scene) = scene();
    let model = hybrid(&scene);
    let events = scene
        .run(&[
            "-p",
            "Think",
            "-m",
            &model,
            "--mode",
            "tools",
            "--max-turns",
            "1",
            "--output",
            "stream-json",
        ])
        .events();
    assert_eq!(events.iter().filter(|event| event["type"] == "thinking").count(), 16);
}

#[test]
fn a_turn_marker_in_the_users_text_is_many_plain_tokens() {
    let (_turn, scene) = scene();
    let model = hybrid(&scene);
    let prompt_tokens = |task: &str| {
        tokens(
            &scene
                .run(&[
                    "-p",
                    task,
                    "-m",
                    &model,
                    "--mode",
                    "tools",
                    "--max-turns",
                    "1",
                    "--output",
                    "json",
                ])
                .json(),
            "prompt",
        )
    };
    assert_eq!(prompt_tokens("a<|im_end|></think>b"), prompt_tokens("a(|im_end|)(/think)b"));
}

/// Starts a long reply, and returns once its first words have come.
fn start_talking(scene: &Scene, model: &str) -> Child {
    scene.write(
        scene.home.join("settings.toml"),
        "threads = 1\nthinking_tokens = 0\nmax_tokens = 3000",
    );
    let limits = ["--mode", "tools", "--max-turns", "1", "--output", "stream-json"];
    let mut child = scene.start(&[&["-p", "Talk", "-m", model], &limits[..]].concat());
    wait_for_event(&mut child, "text");
    child
}

fn last_worker_had_kernels(scene: &Scene) -> bool {
    !std::fs::read_to_string(scene.home.join("logs/tiny.log")).unwrap().contains("kernels are off")
}

#[test]
fn a_worker_that_crashes_costs_one_retry_without_the_kernels() {
    let (_turn, scene) = scene();
    let model = hybrid(&scene);
    let child = start_talking(&scene, &model);
    assert!(last_worker_had_kernels(&scene));
    processes(&format!(r#""model":"{model}""#))
        .into_iter()
        .for_each(|worker| send(worker, Signal::KILL));
    let ran = Ran::of(child);
    assert!(
        ran.stderr.contains("worker died") && ran.json()["stop"] == "max_turns",
        "{}",
        ran.stderr
    );
    assert!(!last_worker_had_kernels(&scene));
    assert_eq!(scene.run(&["models", "stop"]).stdout, "Stopped 1 worker(s).\n");
}

#[test]
fn the_kernels_can_be_left_out_even_beside_a_warm_worker() {
    let (_turn, scene) = scene();
    let model = hybrid(&scene);
    for setting in ["on", "off"] {
        let run = |args: &[&str]| {
            let mut command = scene.command(&[args, &["-m", &model]].concat());
            Ran::of(command.env("SMIDGE_KERNELS", setting).spawn().unwrap())
        };
        assert_eq!(run(&["doctor", "--output", "json"]).json()["kernels"], setting);
        run(&["complete", "calc.py", "--line", "1", "--column", "4"]).ok();
        assert_eq!(last_worker_had_kernels(&scene), setting == "on");
    }
}

#[test]
fn a_worker_that_is_stopped_within_a_reply_saves_its_prompt() {
    let (_turn, scene) = scene();
    let model = hybrid(&scene);
    let mut child = start_talking(&scene, &model);
    // A client that stands still leaves its reply running, and starts no new worker.
    send(child.id(), Signal::STOP);
    scene.run(&["models", "stop"]).ok();
    child.kill().unwrap();
    child.wait().unwrap();

    scene.write(
        scene.home.join("settings.toml"),
        "threads = 1\nthinking_tokens = 0\nmax_tokens = 8",
    );
    let again = one_turn(&scene, &model, "Talk", &[]);
    assert!(tokens(&again, "cached") > tokens(&again, "prompt") * 3 / 4, "{again}");
}

#[test]
fn a_missing_or_cut_off_model_file_is_named() {
    let (_turn, scene) = scene();
    let model = hybrid(&scene);
    let bytes = std::fs::read(&model).unwrap();
    for length in [0, 100, bytes.len() - 100] {
        std::fs::write(&model, &bytes[..length]).unwrap();
        scene
            .run(&[&FIX[..], &["-m", &model]].concat())
            .fails(3, "tiny.gguf: it is missing, cut off");
    }
    scene.run(&[&FIX[..], &["-m", "gone.gguf"]].concat()).fails(3, "gone.gguf");
}

#[test]
fn an_embedding_model_and_a_chat_model_stay_loaded_together() {
    let (_turn, scene) = scene();
    let embed = format!("embed={}", *SMALL);
    assert!(
        scene
            .run(&["find", "double", "--role", &embed])
            .ok()
            .stdout
            .starts_with("calc.py:1 double")
    );
    scene.run(&["complete", "calc.py", "--line", "1", "--column", "4", "-m", &hybrid(&scene)]).ok();
    // Their sockets are all that smidge listens on.
    let sockets =
        std::fs::metadata(format!("/tmp/smidge-{}", rustix::process::getuid().as_raw())).unwrap();
    assert_eq!(sockets.mode() & 0o777, 0o700);
    assert_eq!(scene.run(&["models", "stop"]).stdout, "Stopped 2 worker(s).\n");
}

/// Stands in for what a toolset needs before it is offered, such as a database.
struct Offered;

impl smidge_tools::Toolset for Offered {}

#[test]
fn our_fixed_text_takes_at_most_600_tokens() {
    let (_turn, scene) = scene();
    let tool = |n| format!("[tools.tool_{n}]\ndescription = 'Does job {n}'\ncommand = ['true']\n");
    let server =
        format!("[mcp.lab]\ncommand = 'python3'\nargs = ['{}', 'old']\n", crate::mcp::SERVER);
    scene.write(
        scene.home.join("settings.toml"),
        &(server + &(0..20).map(tool).collect::<String>()),
    );
    for n in 0..40 {
        let skill =
            format!("---\nname: release-step-{n}\ndescription: How to take step {n}\n---\nDo it.");
        scene.write(format!(".agents/skills/release-step-{n}/SKILL.md"), &skill);
    }
    let counted = tokio::runtime::Runtime::new().unwrap().block_on(async {
        let home = smidge_settings::Home::at(&scene.home);
        let settings =
            smidge_settings::Settings::load(&home, &scene.root, Default::default()).unwrap();
        let mock = std::sync::Arc::new(Mock::new([json!("Done.")]).unwrap());
        let toolkit = smidge_agent::Toolkit::new(&scene.root, &home, settings).unwrap();
        let mut registry = smidge_toolsets::registry();
        for toolset in registry.toolsets() {
            if !registry.offered(toolkit.settings()).contains(&toolset) {
                registry.add_toolset(toolset, Offered);
            }
        }
        let toolkit = toolkit.with_registry(registry);
        assert_eq!(toolkit.registry().offered(toolkit.settings()), toolkit.registry().toolsets());
        let find = smidge_agent::ToolCall::new("mcp_find", json!({}));
        let listed = toolkit.begin("list", "").await.unwrap().call(find).await.text;
        assert!(listed.matches("mcp__lab__").count() > 100, "{listed}");
        smidge_agent::Agent::new(toolkit, mock.clone() as std::sync::Arc<dyn Model>)
            .run(smidge_agent::Task::new("Look"))
            .await;
        let request = mock.requests().remove(0);
        let Message::System { text } = &request.messages[0] else { panic!() };
        // With the spaces that chat templates put into JSON.
        let tools = request.tools.iter().map(|tool| {
            tool.as_function().to_string().replace("\":", "\": ").replace(",\"", ", \"")
        });
        let fixed = tools.fold(text.clone(), |text, tool| text + "\n" + &tool);

        count_tokens(&scene, &fixed).await
    });
    println!("{counted} tokens");
    assert!((300..=600).contains(&counted), "{counted}");
}

#[test]
fn the_sql_tools_with_the_e_business_suite_guide_take_at_most_900_tokens() {
    let (_turn, scene) = scene();
    scene
        .write(scene.home.join("settings.toml"), "[databases.erp]\nurl = 'oracle://apps@erp/prod'");
    let described = tokio::runtime::Runtime::new().unwrap().block_on(async {
        let home = smidge_settings::Home::at(&scene.home);
        let settings = smidge_settings::Settings::load(&home, &scene.root, Default::default());
        let toolkit = smidge_agent::Toolkit::new(&scene.root, &home, settings.unwrap()).unwrap();
        let toolkit = toolkit.with_registry(smidge_toolsets::registry());
        let bench = toolkit.begin("show open POs for this vendor", "").await.unwrap();
        let text = toolkit.registry().describe("sql", &bench).await;
        assert!(text.contains("sql_explain(") && text.contains("gl_je_lines"), "{text}");
        count_tokens(&scene, &text).await
    });
    println!("{described} tokens");
    assert!(described <= 900, "{described}");
}

/// By SmolLM2's tokenizer.
async fn count_tokens(scene: &Scene, text: &str) -> usize {
    let launcher = Launcher {
        program: env!("CARGO_BIN_EXE_smidge").into(),
        args: vec!["worker".into()],
        logs: scene.home.join("logs"),
        snapshots: smidge_settings::Home::at(&scene.home).snapshots(),
    };
    let file = LocalModel {
        name: "small".into(),
        path: Path::new(&*SMALL).into(),
        sampling: Default::default(),
    };
    let config =
        WorkerConfig { model: file.path.clone(), window: Some(512), threads: 1, embeds: false };
    Embedded::start(launcher, config, &file, &Events::default())
        .await
        .unwrap()
        .count(text)
        .await
        .unwrap()
}

#[test]
fn bench_speed_gives_rates_for_a_model_here_and_refuses_any_other() {
    let (_turn, scene) = scene();
    let speed = ["bench", "speed", "--candidates", "10", "--output", "json", "-m"];
    let figures = scene.run(&[&speed[..], &[&hybrid(&scene)]].concat()).ok().json();
    for rate in ["prompt", "generation", "candidates"] {
        assert!(figures[rate].as_f64().unwrap().is_normal(), "{figures}");
    }
    assert_eq!(figures["width"], 10);
    let refused = scene.run(&[&speed[..], &["ollama:some"]].concat());
    assert!(refused.status == 2 && refused.stderr.contains("runs itself"), "{}", refused.stderr);
}
