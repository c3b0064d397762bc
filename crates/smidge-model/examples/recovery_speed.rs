//! Times the recovery of calls from replies of two sizes, ordinary and awkward.

use std::sync::Arc;
use std::time::Instant;

use futures_util::StreamExt;
use serde_json::json;
use smidge_model::{Mock, Model, Request, Samples};
use smidge_protocol::ToolSpec;

const JSON: &str = "<tool_call>{\"name\": \"write\", \"arguments\": {\"content\": \"";
const XML: &str = "<function=write><parameter=content>";
/// A name, and a reply's start, repeated middle and end.
const SHAPES: [[&str; 4]; 14] = [
    ["prose", "", "Some `code` and <b>words</b>.\n", ""],
    ["valid JSON", JSON, "print(\\\"a\\\")\\n", "\"}}</tool_call>"],
    ["broken JSON", JSON, "print(\"a\\d\")\n", "\"}}</tool_call>"],
    ["XML", XML, "<p>a</p>\n", "</parameter></function>"],
    ["many calls", "", "<function=write><parameter=content>a</parameter></function>\n", ""],
    [
        "unpaired keys",
        "",
        "<function=write><parameter=content><parameter=a></parameter></function>",
        "",
    ],
    ["closing tags", XML, "</function>", "."],
    ["opening tags", "", "<tool_call> a ", ""],
    ["open strings", "", "{\"name\": \"\n", ""],
    ["open fences", "", "```a\n", ""],
    ["backticks", "", "a ``` b ` ", ""],
    ["brackets", "", "[\n", ""],
    ["spaces", "<tool_call>", " ", ""],
    ["escapes", JSON, "\\\\\\\"\n", ""],
];

#[tokio::main]
async fn main() {
    let parameters = json!({ "properties": { "content": { "type": "string" } } });
    let tools = vec![ToolSpec { name: "write".into(), description: String::new(), parameters }];
    for [name, start, middle, end] in SHAPES {
        print!("{name:14}");
        for bytes in [100_000, 1_000_000] {
            let text = [start, &middle.repeat(bytes / middle.len()), end].concat();
            let model: Arc<dyn Model> = Arc::new(Mock::new([json!(text)]).expect("a valid script"));
            let request = Request { tools: tools.clone(), ..Request::new(Vec::new()) };
            let started = Instant::now();
            Samples::start(&model, request).count().await;
            print!("  {bytes} bytes {:>8.1?}", started.elapsed());
        }
        println!();
    }
}
