use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::json;
use smidge_model::dialect::DIALECTS;
use smidge_protocol::ToolCall;

use crate::{answer, tools};

/// Whatever a value may hold, but for the mark that ends it in an unescaped dialect.
#[rustfmt::skip]
const IN_VALUES: &[&str] = &[
    "a", "é", "7", " ", "\n", "\t", "\"", "'", "\\", "\\n", "{", "}", "[", "]", "(", ")", ",", ":",
    "=", "<", "&amp;", "`", "```", "null", "<tool_call>", "</tool_call>", "</function>", "</think>",
    "<function=list>", "[TOOL_CALLS]", "<tool_call|>", "<|tool_call_end|>", "{\"name\": \"",
];
#[rustfmt::skip]
const OTHER_MARKUP: &[&str] = &[
    "<parameter=path>", "</parameter>", "<arg_key>path</arg_key><arg_value>", "</arg_value>",
    "<param name=\"path\">", "<![CDATA[", "]]>", "<|\"|>", "call:", "read", "read(", "[ARGS]",
    "<think>", "<|channel|>", "to=functions.read", "<|message|>", "<tool_response>", "~~~", "“",
    "```tool_code\n", "\\u", "\"arguments\": ", "\u{a0}", "> ", "[TOOL_REQUEST]",
    "[END_TOOL_REQUEST]", "<read><path>", "</path></read>", "Action: read\nAction Input:", "functools",
];

fn text_of(scraps: &[&[&'static str]], most: usize) -> impl Strategy<Value = String> + use<> {
    vec(select(scraps.concat()), 0..most).prop_map(|scraps| scraps.concat())
}

fn call_of(scraps: &[&[&'static str]]) -> impl Strategy<Value = ToolCall> + use<> {
    let call = |tool: &str, args| ToolCall { id: String::new(), tool: tool.into(), args };
    (text_of(scraps, 8), text_of(scraps, 8), 0..4_u32).prop_map(
        move |(a, b, number)| match number {
            0 => call("read", json!({ "path": a, "start": b.len() })),
            1 => call("use", json!({ "tool": "t", "args": { "k": [a.len(), true, null, "v"] } })),
            _ => call("edit", json!({ "path": "p", "old": a, "new": b })),
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn what_is_written_is_parsed_and_recovered(calls in vec(call_of(&[IN_VALUES]), 1..3)) {
        for dialect in &DIALECTS {
            let written: String = calls.iter().map(|call| dialect.write(call) + "\n").collect();
            let text = format!("Next.\n{written}");
            prop_assert_eq!(dialect.parse(&text, &tools()), Some(("Next.".into(), calls.clone())));
            let (reply, _) = answer(text.as_str());
            prop_assert_eq!((reply.text.as_str(), &reply.calls), ("Next.", &calls), "{}", text);
        }
    }

    #[test]
    fn a_grammar_leaves_no_doubt_about_other_markup(
        call in call_of(&[IN_VALUES, &["\n<parameter=new>\n", "x</parameter>x", "<arg_key>new</arg_key><arg_value>"]]),
    ) {
        for dialect in &DIALECTS {
            let parsed = dialect.parse(&dialect.write(&call), &tools());
            prop_assert_eq!(parsed, Some((String::new(), vec![call.clone()])));
        }
    }

    #[test]
    fn no_part_of_a_call_runs(call in call_of(&[&IN_VALUES[..24]]), cut in any::<Index>()) {
        for dialect in &DIALECTS {
            let text = dialect.write(&call);
            let part = &text[..text.floor_char_boundary(cut.index(text.len()))];
            let (reply, _) = answer(json!({ "text": part, "finish": "length" }));
            let runs_in_part = |made: &ToolCall| made.args.is_object() && *made != call;
            prop_assert!(!reply.calls.iter().any(runs_in_part), "{part:?} gave {:?}", reply.calls);
        }
    }

    #[test]
    fn no_text_panics(texts in vec(text_of(&[IN_VALUES, OTHER_MARKUP], 16), 8)) {
        for text in texts {
            for finish in ["stop", "length"] {
                answer(json!({ "text": text, "finish": finish }));
                answer(json!({ "calls": [{ "tool": text, "args": format!("{{a:{text}") }] }));
            }
            DIALECTS.iter().for_each(|dialect| drop(dialect.parse(&text, &tools())));
        }
    }
}
