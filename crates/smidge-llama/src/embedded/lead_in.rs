//! What the model writes before its reply proper: a thought, or a remark on the call that it must make.

use smidge_model::{Constraint, Finish, Request, Sink};
use smidge_protocol::Problem;

use super::Embedded;
use super::relay::{Output, Phase};
use crate::chat::Thinking;
use crate::wire::{Job, Piece};

/// Ends a thought that has run out of tokens. After the bare tag, a model thinks on in its reply.
const OUT_OF_TIME: &str = "\n\nThat is all the time I have to think, so I will act on it now.\n";
const REMARK_TOKENS: usize = 80;

#[derive(Default)]
pub(super) struct LeadIn {
    pub thinking: String,
    pub remark: String,
    /// All of it, up to where the reply goes on.
    pub pieces: Vec<Piece>,
    /// The model went straight on to a call, which is left for the reply to make.
    pub began_call: bool,
}

impl Embedded {
    pub(super) async fn lead_in(
        &self,
        job: &Job,
        request: &Request,
        thinking: Option<Thinking>,
        sink: &Sink,
    ) -> Result<LeadIn, Problem> {
        let trigger = Some(self.chat.dialect().trigger).filter(|_| !request.tools.is_empty());
        let mut job = Job {
            candidates: 1,
            stop: trigger.into_iter().map(String::from).collect(),
            ..job.clone()
        };
        let mut output = Output::default();
        match thinking {
            Some(tags) => {
                job.stop.push(tags.close.into());
                job.max_tokens = request.thinking_tokens;
                self.run(job, Phase::Thinking, &[], sink, |_, done| output = done).await?;
                Ok(close_thought(output, trigger, tags, |text| self.chat.plain_pieces(text)))
            }
            None if request.constraint == Constraint::Call && !request.remark.is_empty() => {
                let opening = self.chat.plain_pieces(&request.remark);
                job.prompt.push(Piece::Checkpoint);
                job.prompt.extend(opening);
                job.stop.push("\n".into());
                job.max_tokens = REMARK_TOKENS;
                let (phase, openings) =
                    (Phase::Answer { follows: false }, [request.remark.clone()]);
                self.run(job, phase, &openings, sink, |_, done| output = done).await?;
                let remark = before(&output.text, trigger).unwrap_or(&output.text).trim_end();
                let pieces = self.chat.plain_pieces(&format!("{remark}\n"));
                Ok(LeadIn { remark: remark.to_owned(), pieces, ..LeadIn::default() })
            }
            None => Ok(LeadIn::default()),
        }
    }
}

/// However the thought ended, its pieces end outside the tags.
fn close_thought(
    output: Output,
    trigger: Option<&str>,
    tags: Thinking,
    plain: impl Fn(&str) -> Vec<Piece>,
) -> LeadIn {
    let (Output { text, tokens, finish }, Thinking { close, gap }) = (output, tags);
    let before_call = before(&text, trigger);
    let (thinking, mut pieces, closing) = match (before(&text, Some(close)), before_call) {
        (Some(thinking), _) => (thinking, vec![Piece::Tokens(tokens)], gap),
        (_, Some(thinking)) => (thinking, plain(thinking), [close, &gap].concat()),
        _ => {
            let last = if finish == Finish::Length { OUT_OF_TIME } else { "\n" };
            (&*text, vec![Piece::Tokens(tokens)], [last, close, &gap].concat())
        }
    };
    pieces.push(Piece::Text(closing));
    let (thinking, began_call) = (thinking.trim().to_owned(), before_call.is_some());
    LeadIn { thinking, pieces, began_call, ..LeadIn::default() }
}

fn before<'t>(text: &'t str, mark: Option<&str>) -> Option<&'t str> {
    Some(text.split_once(mark?)?.0)
}

#[test]
fn a_thought_is_closed_however_it_ends() {
    let (text, tokens) = (|text: &str| Piece::Text(text.into()), || Piece::Tokens(vec![7]));
    for (written, finish, pieces, began_call) in [
        ("Hm.</think>", Finish::Stop, [tokens(), text("\n\n")], false),
        ("Hm.<tool_call>", Finish::Stop, [text("Hm."), text("</think>\n\n")], true),
        ("Hm.", Finish::Stop, [tokens(), text("\n</think>\n\n")], false),
        ("Hm.", Finish::Length, [tokens(), text(&format!("{OUT_OF_TIME}</think>\n\n"))], false),
    ] {
        let output = Output { text: written.into(), tokens: vec![7], finish };
        let tags = Thinking { close: "</think>", gap: "\n\n".into() };
        let closed = close_thought(output, Some("<tool_call>"), tags, |it| vec![text(it)]);
        assert_eq!(
            (&*closed.thinking, &closed.pieces[..], closed.began_call),
            ("Hm.", &pieces[..], began_call)
        );
    }
}
