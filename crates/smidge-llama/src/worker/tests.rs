//! The scheduler and the grammars, on the tiny hybrid model.

use std::sync::{LazyLock, mpsc};

use llama_cpp_2::context::params::KvCacheType;
use serde_json::json;
use smidge_model::dialect::DIALECTS;
use smidge_protocol::{ToolCall, ToolSpec};

use super::task::{Task, tokenise};
use super::*;
use crate::tiny_hybrid;
use crate::wire::{Job, Piece, Report};

const PLAN: Plan = Plan { window: 1024, width: 4, memory: 0 };

static HYBRID: LazyLock<LlamaModel> = LazyLock::new(|| {
    crate::silence_llama_cpp();
    let file = tempfile::NamedTempFile::new().unwrap();
    tiny_hybrid::write(file.path(), tiny_hybrid::TEMPLATE).unwrap();
    load(file.path()).unwrap()
});

pub(super) fn cache() -> Cache<'static> {
    // In 16 bits, rounding differs with the batching and would hide a small fault.
    let exact = LlamaContextParams::default()
        .with_n_threads(1)
        .with_n_threads_batch(1)
        .with_flash_attention_policy(llama_cpp_sys_2::LLAMA_FLASH_ATTN_TYPE_DISABLED)
        .with_type_k(KvCacheType::F32)
        .with_type_v(KvCacheType::F32);
    Cache::new(&HYBRID, PLAN, exact).unwrap()
}

/// Runs jobs side by side, and returns each one's finished candidates as text.
fn generate(jobs: Vec<Job>) -> Vec<Vec<String>> {
    let (tasks, queue) = mpsc::channel();
    let start = |job: Job| {
        let (reports, received) = mpsc::channel();
        let texts = vec![String::new(); job.candidates];
        tasks.send(Task::new(&HYBRID, PLAN.window, job, reports).unwrap()).unwrap();
        (received, texts)
    };
    let running: Vec<_> = jobs.into_iter().map(start).collect();
    Scheduler::new(&HYBRID, cache(), PLAN.width).serve(&queue, Duration::ZERO).unwrap();
    let collect = |(received, mut texts): (mpsc::Receiver<Report>, Vec<String>)| {
        for report in received.try_iter() {
            if let Report::Token { candidate, text } = report {
                texts[candidate] += &text;
            }
        }
        texts
    };
    running.into_iter().map(collect).collect()
}

fn job(prompt: &str, candidates: usize, max_tokens: usize) -> Job {
    Job { prompt: vec![Piece::Text(prompt.into())], candidates, max_tokens, ..Job::default() }
}

#[test]
fn sharing_the_batch_does_not_change_a_greedy_reply() {
    let greedy = |prompt: &str, candidates| Job {
        sampling: crate::Sampling { temperature: 0.0, ..Default::default() },
        ..job(prompt, candidates, 12)
    };
    let prompts =
        ["the first prompt", "the first prompt goes on", "another", "a fourth", "and a fifth"];
    let together = generate(prompts.iter().map(|prompt| greedy(prompt, 6)).collect());
    for (prompt, replies) in prompts.iter().zip(together) {
        let alone = generate(vec![greedy(prompt, 1)]).concat().concat();
        assert_eq!(replies, vec![alone; 6], "{prompt}");
    }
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
        let (free, forced) = (dialect.grammar(&tools(), false), dialect.grammar(&tools(), true));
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
        let grammar = Some(dialect.grammar(&tools, true));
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
