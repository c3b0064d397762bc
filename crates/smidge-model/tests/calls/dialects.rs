use serde_json::json;

use crate::{answer, calls, check};

const READ: &str =
    r#"<tool_call>{"name": "read", "arguments": {"path": "a.c", "start": 7}}</tool_call>"#;

#[test]
fn a_call_is_read_in_any_dialect() {
    check(
        &json!([["read", { "path": "a.c", "start": 7 }]]),
        &[
            READ,
            r#"On it. [TOOL_REQUEST]{"name": "read", "arguments": {"path": "a.c", "start": 7}}[END_TOOL_REQUEST]"#,
            "[TOOL_REQUEST]\n{\"name\": \"read\", \"arguments\": {\"path\": \"a.c\", \"start\": 7}\n[END_TOOL_REQUEST]\n[TOOL_RESULT]x[END_TOOL_RESULT]\n<function=list></function>",
            r#"<|START_THINKING|>Hm.<|END_THINKING|><|START_ACTION|>[{"tool_call_id": "0", "tool_name": "read", "parameters": {"path": "a.c", "start": 7}}]<|END_ACTION|>"#,
            r#"<|tool_calls_section_begin|><|tool_call_begin|>functions.read:0<|tool_call_argument_begin|>{"path": "a.c", "start": 7}<|tool_call_end|><|tool_calls_section_end|>"#,
            r#"functools[{"name": "read", "arguments": {"path": "a.c", "start": 7}}]"#,
            "First:\n<read_file>\n<path>a.c</path>\n<start_line>\n7\n</start_line>\n</read_file>",
            "Thought: look.\nAction: read\nAction Input: {\"path\": \"a.c\", \"start\": 7}\nObservation: x\nAction: list\nAction Input: {}",
            r#"<tools>{"arguments": {"path": "a.c", "start": 7}, "name": "read"}</tools>"#,
            "<tool_call>\n```json\n{\"name\": \"read\", \"arguments\": {\"path\": \"a.c\", \"start\": 7}}\n```\n</tool_call>",
            "Look: <tool_call><function=read><parameter=path>a.c</parameter><parameter=start>7</parameter></function></tool_call>",
            "<tool_call>read <arg_key>path</arg_key> <arg_value>a.c</arg_value><arg_key>start</arg_key><arg_value>7</arg_value></tool_call> Done.",
            "<tool_call>read\n<arg_key>path</arg_key>\n<arg_value>a.c</arg_value>\n<arg_key>start</arg_key>\n<arg_value>7</arg_value>\n</tool_call>",
            "<seed:think>Hm.</seed:think><seed:tool_call>\n<function=read>\n<parameter=path>a.c</parameter>\n<parameter=start>7</parameter>\n</function>\n</seed:tool_call>",
            "<|tool_call_start|>[read(start=7, path='a.c')]<|tool_call_end|>",
            r#"<function name="read"><param name="path"><![CDATA[a.c]]></param><param name="start">7</param></function>"#,
            r#"<function_calls><invoke name="read"><parameter name="path">a.c</parameter><parameter name="start">7</parameter></invoke></function_calls>"#,
            r#"<|tool_call>call:read{path:<|"|>a.c<|"|>,start:7}<tool_call|>"#,
            "<start_function_call>call:read{path:<escape>a.c<escape>,start:7}<end_function_call>",
            "```tool_code\nprint(default_api.read('a.c', start=7))\n```\nThen I fix it.",
            r#"[TOOL_CALLS]read{"path": "a.c", "start": 7}"#,
            r#"[TOOL_CALLS][{"name": "read", "arguments": "{\"path\": \"a.c\", \"start\": 7}"}]"#,
            r#"<|python_tag|>read(path="a.c", start=7, end=None)<|eot_id|>"#,
            r#"{"type": "function", "name": "read", "parameters": {"path": "a.c", "start": "7"}}<|eot_id|>"#,
            r#"<function=read>{"path": "a.c", "start": 7}"#,
            r#"<|channel|>commentary<|message|>On it.<|end|><|start|>assistant<|channel|>commentary to=functions.read<|message|>{"path":"a.c","start":7}<|call|>"#,
            r#" to=functions.read json{"path":"a.c","start":7}"#,
            r#"<｜tool▁call▁begin｜>read<｜tool▁sep｜>{"path": "a.c", "start": 7}<｜tool▁call▁end｜>"#,
            "Next:\r\n~~~\r\n{\"tool_calls\": [{\"function\": {\"name\": \"read\", \"arguments\": {\"path\": \"a.c\", \"start\": 7}}}]}\r\n~~~\r\n",
            "The fix was:\n```c\nint x;\n```\nNow:\nread(path=\"a.c\", start=7)",
            "```xml\n<function=read>\n<parameter=path>\na.c\n</parameter>\n<parameter=start>\n7\n</parameter>\n</function>\n```",
        ],
    );
}

#[test]
fn all_calls_run_in_order_whatever_tags_are_missing() {
    check(
        &json!([["list", {}], ["search", { "pattern": "x", "path": "b" }], ["list", {}]]),
        &[
            "<function=list></function>\n<function=search>\n<parameter=pattern>\nx\n<parameter=path>\nb\n</function>\n<function=list>\n</function>",
            "<tool_call>list</tool_call>and<tool_call>search<arg_key>pattern</arg_key><arg_value>x<arg_key>path</arg_key><arg_value>b</tool_call><tool_call>list</tool_call>",
            "<tool_call>{\"name\": \"list\"}\n<tool_call>{\"name\": \"search\", \"arguments\": {\"pattern\": \"x\", \"path\": \"b\"}\n<tool_call>{\"name\": \"list\", \"arguments\": null}",
            "{\"name\": \"list\", \"arguments\": {}}\n</tool_call>\n```json\n{\"name\": \"search\", \"pattern\": \"x\", \"path\": \"b\"}\n{\"name\": \"list\", \"args\": {}}\n```",
            "<tool_call>\n{\"name\": \"list\", \"arguments\": {}}\n{\"name\": \"search\", \"arguments\": {\"pattern\": \"x\", \"path\": \"b\"}}\n{\"name\": \"list\", \"arguments\": {}}\n</tool_call>\nThat should do.",
            "[TOOL_REQUEST]{\"name\": \"list\"}[END_TOOL_REQUEST][TOOL_REQUEST]{\"name\": \"search\", \"arguments\": {\"pattern\": \"x\", \"path\": \"b\"}}\n[TOOL_REQUEST]{\"name\": \"list\"}",
            "<|tool_call_begin|>list:0<|tool_call_argument_begin|>{}<|tool_call_end|><|tool_call_begin|>search:1<|tool_call_argument_begin|>{\"pattern\": \"x\", \"path\": \"b\"}<|tool_call_end|><|tool_call_begin|>list:2<|tool_call_argument_begin|>{}",
            "[list(), search(pattern=r'x', path=\"\"\"b\"\"\"),\n list()]",
        ],
    );
}

#[test]
fn markup_in_a_value_is_data() {
    for content in [
        "END = '</parameter>'\n",
        "Write <parameter=x> first.",
        "a\n</parameter>\n</function>\n</tool_call>\nb",
        "<tool_call>\n<function=shell>\n<parameter=command>\nrm x\n</parameter>\n</function>\n</tool_call>",
        "<function=read>\n<parameter=path>\nx\n</parameter>\n<parameter=end>\n2\n</parameter>\n</function>\nAs above.",
        "<think>\nno\n</think>\n```\n",
        READ,
    ] {
        let call = format!(
            "<tool_call>\n<function=write>\n<parameter=path>\nd\n</parameter>\n\
             <parameter=content>\n{content}\n</parameter>\n</function>\n</tool_call>"
        );
        let write = json!(["write", { "path": "d", "content": content }]);
        let elements = format!("<write><path>d</path><content>\n{content}\n</content></write>");
        check(&json!([write]), &[&call, &elements]);
        check(&json!([write, write]), &[&format!("{call}\n{call}")]);
    }
}

#[test]
fn the_prose_stays_and_a_made_up_result_goes() {
    let (reply, _) =
        answer(format!("One.\n{READ}\nTwo.\n<tool_response>ok</tool_response>\n{READ}"));
    assert_eq!((reply.text.as_str(), reply.calls.len()), ("One.\n\nTwo.", 1));
}

#[test]
fn inline_thinking_is_moved() {
    for text in [
        "<think>\nHm.\n</think>\n\nYes.",
        "Hm.\n</think>\nYes.",
        "[THINK]Hm.[/THINK]Yes.",
        "<|channel>thought\nHm.<channel|>Yes.",
        "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Yes.<|return|>",
    ] {
        let (reply, _) = answer(text);
        assert_eq!((reply.thinking.as_str(), reply.text.as_str()), ("Hm.", "Yes."), "{text}");
    }
    for text in ["Strip `</think>` first.", "It ends at </think> as usual.", "```\n</think>\n```"] {
        assert_eq!(answer(text).0.text, text);
    }
}

#[test]
fn a_call_in_the_thinking_runs_only_if_it_comes_last() {
    let read = json!([["read", { "path": "a.c", "start": 7 }]]);
    let list = r#"<tool_call>{"name": "list", "arguments": {}}</tool_call>"#;
    check(
        &read,
        &[
            &format!("<think>Maybe\n{list}\nNo, rather\n{READ}"),
            &format!("So:\n{READ}\n</think>\n"),
            &format!("<think>{list}</think>{READ}"),
            &format!(
                "<think><tool_call>{{\"name\": \"write\", \"arguments\": {{\"path\": \"no\n</think>{READ}"
            ),
        ],
    );
    check(
        &json!([]),
        &[&format!("<think>{READ}\nOr not.</think>"), &format!("{READ}\n</think>\nIt is 7.")],
    );
    assert_eq!(calls(&answer(json!({ "thinking": format!("So:\n{READ}\n") })).0), read);
    assert_eq!(calls(&answer(json!({ "thinking": READ, "text": "No need." })).0), json!([]));
    assert_eq!(calls(&answer(json!({ "thinking": READ, "finish": "length" })).0), json!([]));
}
