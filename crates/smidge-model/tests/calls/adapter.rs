use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use serde_json::json;
use smidge_model::{Capabilities, Constraint, Delta, Finish, Mock, Model, Request, Samples, Sink};
use smidge_protocol::{Message, Native, Problem, Reply, ToolCall};

use crate::{answer_of, finished, request};

/// Gives every candidate the same reply, and notes what it is asked.
struct Fixed {
    capabilities: Capabilities,
    reply: Reply,
    requests: Mutex<Vec<Request>>,
}

impl Fixed {
    fn new(capabilities: Capabilities, reply: Reply) -> Self {
        Self { capabilities, reply, requests: Mutex::default() }
    }
}

#[async_trait]
impl Model for Fixed {
    fn capabilities(&self) -> &Capabilities {
        &self.capabilities
    }

    async fn sample(&self, request: Request, sink: &Sink) -> Result<(), Problem> {
        for candidate in 0..request.candidates {
            sink.send(Delta::Done { candidate, reply: self.reply.clone(), finish: Finish::Stop });
        }
        self.requests.lock().unwrap().push(request);
        Ok(())
    }
}

fn basic() -> Capabilities {
    Capabilities::basic("fixed", 8192)
}

fn start(model: &Arc<impl Model + 'static>, request: Request) -> Samples {
    Samples::start(&(Arc::clone(model) as Arc<dyn Model>), request)
}

#[tokio::test]
async fn candidates_are_sampled_in_batches_of_the_models_width() {
    for (queues, expected) in [(false, &[2, 2, 1][..]), (true, &[5])] {
        let model =
            Arc::new(Fixed::new(Capabilities { width: 2, queues, ..basic() }, Reply::default()));
        let done = finished(start(&model, Request { candidates: 5, ..request() })).await;
        assert_eq!(done.iter().map(|done| done.0).collect::<Vec<_>>(), [0, 1, 2, 3, 4]);
        let requests = model.requests.lock().unwrap();
        assert_eq!(requests.iter().map(|request| request.candidates).collect::<Vec<_>>(), expected);
    }
}

#[tokio::test]
async fn a_cancelled_candidate_is_stopped_or_never_started() {
    let mock = Arc::new(Mock::new([json!({ "delay_ms": 3_600_000 }), json!("last")]).unwrap());
    let samples = start(&mock, Request { candidates: 3, ..request() });
    while mock.requests().is_empty() {
        tokio::task::yield_now().await;
    }
    samples.cancel(1);
    samples.cancel(0);
    let done = finished(samples).await;
    assert_eq!((done.len(), done[0].0, done[0].1.text.as_str()), (1, 2, "last"));
    assert_eq!(mock.requests().len(), 2);
}

#[tokio::test]
async fn a_prefill_is_asked_for_unless_the_model_takes_one() {
    let asked = Request { prefill: "def f(".into(), stop: vec!["def".into()], ..request() };
    let mock = Arc::new(Mock::new([]).unwrap());
    finished(start(&mock, asked.clone())).await;
    let sent = mock.requests().remove(0);
    assert!(sent.prefill.is_empty() && sent.stop.is_empty());
    assert!(matches!(&sent.messages[0], Message::User { text } if text.ends_with("\ndef f(")));

    let able = Arc::new(Fixed::new(Capabilities { prefill: true, ..basic() }, Reply::default()));
    finished(start(&able, asked.clone())).await;
    assert_eq!(*able.requests.lock().unwrap(), [asked]);
}

#[tokio::test]
async fn a_choice_is_asked_for_and_picked_out_of_the_reply() {
    let choices = ["no", "yes", "yes please"].map(String::from).to_vec();
    for (said, picked) in [
        ("I know: YES, not no.", "yes"),
        ("<think>no</think>Yes please!", "yes please"),
        ("nothing", "nothing"),
    ] {
        let mock = Arc::new(Mock::new([json!(said)]).unwrap());
        let asked = Request { constraint: Constraint::Choice(choices.clone()), ..request() };
        assert_eq!(finished(start(&mock, asked)).await[0].1.text, picked);
        let sent = &mock.requests()[0].messages[0];
        assert!(matches!(sent, Message::User { text } if text.ends_with("no, yes, yes please")));
    }
}

#[test]
fn the_native_form_goes_only_if_it_lacks_a_call_or_holds_a_broken_one() {
    let keeps_native = |text: &str, args: Option<serde_json::Value>| {
        let calls = args.map(|args| ToolCall { id: "1".into(), tool: "ls".into(), args });
        let native = Some(Native { owner: "fixed".into(), data: json!([1]) });
        let reply =
            Reply { text: text.into(), calls: Vec::from_iter(calls), native, ..Reply::default() };
        answer_of(Fixed::new(basic(), reply), request()).0.native.is_some()
    };
    assert!(keeps_native("<think>Hm.</think>Yes.", None));
    assert!(keeps_native("", Some(json!({ "dir": "a" }))));
    assert!(!keeps_native("", Some(json!("{dir: 'a'}"))));
    assert!(!keeps_native("<tool_call>list</tool_call>", None));
    assert!(!keeps_native("<tool_call>list(path='a", None));
}

#[test]
fn without_tools_nothing_is_a_call() {
    let text = "<tool_call>list</tool_call>";
    let (reply, _) = answer_of(Mock::new([json!(text)]).unwrap(), Request::new(Vec::new()));
    assert_eq!((reply.text.as_str(), reply.calls.len()), (text, 0));
}
