//! The scheduler and the grammars, on the tiny hybrid model.

use std::sync::{LazyLock, mpsc};

use llama_cpp_2::context::params::KvCacheType;
use serde_json::json;
use smidge_model::dialect::DIALECTS;
use smidge_protocol::{ToolCall, ToolSpec};

use super::task::{Task, tokenise};
use super::*;
use crate::tiny;
use crate::wire::{Job, Piece, Report};

const PLAN: Plan = Plan { window: 1024, cells: 1024, width: 4, suits_kernels: true, memory: 0 };

pub(super) static HYBRID: LazyLock<&LlamaModel> = LazyLock::new(|| WEIGHTS.model());
static WEIGHTS: LazyLock<Weights> = LazyLock::new(|| load_tiny(tiny::HYBRID));

fn load_tiny(tiny: tiny::Tiny) -> Weights {
    crate::silence_llama_cpp();
    let file = tempfile::NamedTempFile::new().unwrap();
    tiny.write(file.path(), tiny::TEMPLATE).unwrap();
    weights(file.path(), PLAN, &Placement::default()).unwrap()
}

pub(super) fn cache() -> Cache {
    cache_of(*WEIGHTS)
}

fn cache_of(weights: Weights) -> Cache {
    // In 16 bits, rounding differs with the batching and would hide a small fault.
    let exact = parameters(1)
        .with_flash_attention_policy(llama_cpp_sys_2::LLAMA_FLASH_ATTN_TYPE_DISABLED)
        .with_type_k(KvCacheType::F32)
        .with_type_v(KvCacheType::F32);
    Cache::new(weights, PLAN, exact).unwrap()
}

fn run(jobs: Vec<Job>) -> Vec<Vec<Report>> {
    run_on(*WEIGHTS, jobs)
}

/// Runs jobs side by side, and returns each one's reports.
fn run_on(weights: Weights, jobs: Vec<Job>) -> Vec<Vec<Report>> {
    let model = weights.model();
    let (tasks, queue) = mpsc::channel();
    let start = |job: Job| {
        let (reports, received) = mpsc::channel();
        let task = Task::new(model, PLAN.window, job, reports).unwrap();
        tasks.send(Work::Task(task.into())).unwrap();
        received
    };
    let running: Vec<_> = jobs.into_iter().map(start).collect();
    let snapshots = Snapshots::new(model, Shelf::new(Default::default(), String::new()));
    Scheduler::new(model, cache_of(weights), PLAN.width)
        .serve(Inbox::new(queue, snapshots, Duration::ZERO))
        .unwrap();
    running.iter().map(|received| received.try_iter().collect()).collect()
}

/// Each job's candidates, as text.
fn generate(jobs: Vec<Job>) -> Vec<Vec<String>> {
    let mut texts: Vec<_> = jobs.iter().map(|job| vec![String::new(); job.candidates]).collect();
    for (texts, reports) in texts.iter_mut().zip(run(jobs)) {
        for report in reports {
            if let Report::Token { candidate, text } = report {
                texts[candidate] += &text;
            }
        }
    }
    texts
}

fn job(prompt: &str, candidates: usize, max_tokens: usize) -> Job {
    Job { prompt: vec![Piece::Text(prompt.into())], candidates, max_tokens, ..Job::default() }
}

#[test]
fn sharing_the_batch_does_not_change_a_greedy_reply() {
    let greedy = |prompt: &str, candidates| greedy(job(prompt, candidates, 12));
    let prompts =
        ["the first prompt", "the first prompt goes on", "another", "a fourth", "and a fifth"];
    let together = generate(prompts.iter().map(|prompt| greedy(prompt, 6)).collect());
    for (prompt, replies) in prompts.iter().zip(together) {
        let alone = generate(vec![greedy(prompt, 1)]).concat().concat();
        assert_eq!(replies, vec![alone; 6], "{prompt}");
    }
}

#[test]
fn candidates_that_share_steps_and_drafts_go_their_own_ways_rightly() {
    let sampling = crate::Sampling { temperature: 0.2, top_p: 1.0, top_k: 2, repeat_penalty: 1.0 };
    for tiny in tiny::ALL.into_iter().filter(|tiny| !tiny.is_quantised) {
        let (weights, mut prompt) = (load_tiny(tiny), "abc".to_owned());
        for _ in 0..4 {
            let reports = run_on(weights, vec![Job { sampling, ..job(&prompt, 6, 20) }]).remove(0);
            let (mut replies, mut first_text) = (Vec::new(), String::new());
            for report in reports {
                match report {
                    Report::Token { candidate: 0, text } => first_text += &text,
                    Report::Done { tokens, .. } => replies.push(tokens),
                    _ => {}
                }
            }
            // On a plain reading, each token must be one of the two that could be sampled. As text,
            // a reply might split into other tokens.
            let review = |reply: &Vec<i32>| Job {
                prompt: vec![Piece::Text(prompt.clone()), Piece::Tokens(reply.clone())],
                review: reply.len(),
                ..job("", 1, 0)
            };
            for report in
                run_on(weights, replies.iter().map(review).collect()).into_iter().flatten()
            {
                if let Report::Doubt(doubt) = report {
                    assert!(
                        doubt.probability * 1.01 > doubt.alternatives[1].probability,
                        "{}",
                        tiny.name
                    );
                }
            }
            // An echo of the prompt's end and of a reply invites drafts.
            prompt = format!("abc{first_text}{prompt}");
        }
    }
}

fn greedy(job: Job) -> Job {
    Job { sampling: crate::Sampling { temperature: 0.0, ..Default::default() }, ..job }
}

#[test]
fn drafts_do_not_change_a_greedy_reply() {
    // Two candidates leave no room for a draft. The prompt's echo of the reply invites drafts, of
    // which some are right and some wrong.
    let mut prompt = "abc".to_owned();
    for _ in 0..6 {
        let plain = generate(vec![greedy(job(&prompt, 2, 60))]).concat();
        assert_eq!(generate(vec![greedy(job(&prompt, 1, 60))]).concat()[0], plain[0]);
        prompt = format!("{}{prompt}", plain[0]);
    }
}

#[test]
fn a_branch_goes_on_as_if_it_were_the_whole_prompt() {
    let pieces = |text: &str| vec![Piece::Text(text.into())];
    let branches = ["one two three four!", "one two?", "o", "x", "one two three"];
    let prompt = [pieces("stem "), vec![Piece::Checkpoint], pieces("one two three")].concat();
    let together = Job { prompt, branches: branches.map(pieces).into(), ..job("", 5, 8) };
    let alone = branches.map(|branch| greedy(job(&format!("stem {branch}"), 1, 8)));
    assert_eq!(generate(vec![greedy(together)]).concat(), generate(alone.into()).concat());
}

#[test]
fn a_review_finds_the_token_that_the_model_would_not_have_written() {
    let own = generate(vec![greedy(job("review", 1, 12))]).concat().concat();
    let other = if own.ends_with('a') { 'b' } else { 'a' };
    let text = format!("{}{other}", &own[..11]);
    let reports = run(vec![Job { review: 12, ..job(&format!("review{text}"), 1, 0) }]).remove(0);
    let doubt = |report| if let Report::Doubt(doubt) = report { Some(doubt) } else { None };
    let doubted: Vec<_> = (reports.into_iter().filter_map(doubt))
        .filter(|doubt| doubt.alternatives[0].probability > doubt.probability)
        .map(|doubt| (doubt.at, doubt.alternatives[0].text.clone()))
        .collect();
    assert_eq!(doubted, [(1, own[11..].to_owned())]);
}

#[test]
fn a_healed_prompt_is_continued_from_within_its_last_token() {
    let replies = generate(vec![Job { heal: true, ..job("so~", 40, 1) }]).concat();
    assert!(replies.iter().all(|reply| reply.is_empty() || reply == "~"), "{replies:?}");
}

fn tools() -> Vec<ToolSpec> {
    let spec = |name: &str, properties, required| ToolSpec {
        name: name.into(),
        description: String::new(),
        parameters: json!({ "type": "object", "properties": properties, "required": required }),
    };
    let (text, number) = (json!({ "type": "string" }), json!({ "type": "integer" }));
    vec![
        spec(
            "write",
            json!({ "path": text, "content": text, "line": number }),
            json!(["path", "content"]),
        ),
        spec("list", json!({ "path": text, "glob": text }), json!([])),
    ]
}

fn admits(grammar: &str, text: &str) -> bool {
    use llama_cpp_2::token::data::LlamaTokenData;
    use llama_cpp_2::token::data_array::LlamaTokenDataArray;
    let mut sampler =
        llama_cpp_2::sampling::LlamaSampler::grammar(&HYBRID, grammar, "root").unwrap();
    tokenise(&HYBRID, text).into_iter().chain([HYBRID.vocab().eos()]).all(|token| {
        let choice = LlamaTokenDataArray::from_iter([LlamaTokenData::new(token, 0.0, 0.0)], false);
        let is_allowed = choice.with_sampler(&mut sampler).data[0].logit().is_finite();
        if is_allowed {
            sampler.accept(token);
        }
        is_allowed
    })
}

#[test]
fn each_grammar_admits_its_dialects_calls_and_no_broken_ones() {
    let call = |tool: &str, args| ToolCall::new(tool, args);
    let good = [
        call(
            "write",
            json!({ "path": "a.py", "content": "if a < b:\n    print(\"é\\n\")\n", "line": 12 }),
        ),
        call("list", json!({})),
        call("list", json!({ "glob": "*.rs" })),
    ];
    let bad = [
        call("write", json!({ "path": "a.py" })),
        call("erase", json!({})),
        call("list", json!({ "depth": "1" })),
    ];
    for dialect in &DIALECTS {
        let (free, forced) =
            (dialect.grammar(&tools(), false, None), dialect.grammar(&tools(), true, None));
        assert!(
            admits(&free, "Just an answer, with a < sign.") && !admits(&forced, "Just an answer."),
            "{}",
            dialect.name
        );
        for text in good.iter().map(|call| dialect.write(call)) {
            assert!(
                admits(&forced, &text) && admits(&free, &format!("Let me see.\n{text}\n{text}")),
                "{text}"
            );
            assert!(!admits(&forced, &text[..text.len() - 1]), "{text}");
        }
        for text in bad.iter().map(|call| dialect.write(call)) {
            assert!(!admits(&free, &text), "{text}");
        }
    }
}

#[test]
fn even_a_random_model_writes_calls_that_parse() {
    let choice = json!({ "type": "string", "enum": ["left", "right"] });
    let parameters = json!({ "type": "object", "properties": { "side": choice, "steps": { "type": "integer" } }, "required": ["side", "steps"] });
    let tools = [ToolSpec { name: "turn".into(), description: String::new(), parameters }];
    for dialect in &DIALECTS {
        let grammar = Some(dialect.grammar(&tools, true, None));
        // It hardly ever chooses to stop, so stop it after one call.
        let example = dialect.write(&ToolCall::new("turn", json!({ "steps": 1 })));
        let stop = vec![example.rsplit('1').next().unwrap().to_owned()];
        for reply in generate(vec![Job { grammar, stop, ..job("go", 3, 200) }]).concat() {
            let (_, calls) = dialect.parse(&reply, &tools).unwrap_or_else(|| panic!("{reply}"));
            assert!(
                calls[0].args["steps"].is_i64() && calls[0].args["side"].is_string(),
                "{reply}"
            );
        }
    }
}

#[test]
fn a_grammar_takes_arguments_in_any_order_but_needs_each_required_one() {
    let keys = ["a", "b", "c", "d", "e", "f", "g", "h"];
    let properties: serde_json::Map<_, _> =
        keys.map(|key| (key.to_owned(), json!({ "type": "boolean" }))).into_iter().collect();
    for (required, good, bad) in [("c", "hbgca", "ab"), ("abcdefg", "abhgfedc", "abcdefh")] {
        let required: Vec<_> = required.chars().collect();
        let parameters = json!({ "properties": properties, "required": required });
        let tools = [ToolSpec { name: "t".into(), description: String::new(), parameters }];
        for dialect in DIALECTS.iter().filter(|dialect| dialect.name != "gemma") {
            let write = |keys: &str| {
                let args = keys.chars().map(|key| (key.to_string(), json!(true))).collect();
                dialect.write(&ToolCall::new("t", serde_json::Value::Object(args)))
            };
            let grammar = dialect.grammar(&tools, true, None);
            assert!(admits(&grammar, &write(good)), "{}", write(good));
            assert!(!admits(&grammar, &write(bad)), "{}", write(bad));
            let twice = write(&format!("{good}z")).replace('z', "c");
            assert!(!admits(&grammar, &twice), "{twice}");
        }
    }
}

#[test]
fn a_pythonic_grammar_takes_pythons_literals_and_jsons() {
    let properties =
        json!({ "s": { "type": "string" }, "b": { "type": "boolean" }, "l": { "type": "array" } });
    let parameters = json!({ "properties": properties });
    let tools = [ToolSpec { name: "t".into(), description: String::new(), parameters }];
    let dialect = DIALECTS.iter().find(|dialect| dialect.name == "lfm").unwrap();
    for args in
        ["s='it\\'s\n\"x\"', b=True, l=['a', False]", r#"s="it's\n\"x\"", b=true, l=["a", false]"#]
    {
        let text = format!("<|tool_call_start|>[t({args})]<|tool_call_end|>");
        assert!(admits(&dialect.grammar(&tools, true, None), &text), "{text}");
        let expected = json!({ "s": "it's\n\"x\"", "b": true, "l": ["a", false] });
        assert_eq!(dialect.parse(&text, &tools).unwrap().1[0].args, expected);
    }
}

#[test]
fn an_edit_can_only_quote_lines_that_tell_one_place_in_a_seen_file() {
    let string = json!({ "type": "string" });
    let parameters = json!({ "properties": { "path": string, "old": string, "new": string } });
    let tools = [ToolSpec { name: "edit".into(), description: String::new(), parameters }];
    let text = "def f(a):\r\n    x = 1\r\n\r\n    if a < '\\é\"':\r\n    x = 1\r\n";
    let seen = [("a.py", text.to_owned()), ("wide.js", "w".repeat(999))]
        .map(|(path, text)| smidge_model::SeenFile { path: path.into(), text });
    let cases = [
        ("a.py", "    if a < '\\é\"':", "y", true),
        ("./a.py", "if a < '\\é\"':\n    x = 1\n", "y", true),
        ("a.py", "x = 1\n\n    if a < '\\é\"':", "", true),
        ("a.py", "def f(a):\n    x = 1", "y", true),
        ("a.py", "def f(b):\n    x = 1", "y", false),
        ("a.py", "def f(a):\n    if a < '\\é\"':", "y", false),
        ("a.py", "if a <", "y", false),
        ("wide.js", "ww", "y", true),
        ("unseen.py", "def f(a):\n    x = 1", "y", false),
        ("unseen.py", "", "", true),
        ("/a.py", "", "", false),
    ];
    // Gemma's writer sorts the keys.
    for dialect in DIALECTS.iter().filter(|dialect| dialect.name != "gemma") {
        let grammar = dialect.grammar(&tools, true, Some(&seen));
        for (path, old, new, is_allowed) in cases {
            let call = ToolCall::new("edit", json!({ "path": path, "old": old, "new": new }));
            assert_eq!(
                admits(&grammar, &dialect.write(&call)),
                is_allowed,
                "{}",
                dialect.write(&call)
            );
        }
    }
}
