//! Tools mode: sample, dispatch, append, until the model finishes and has earned it.

use std::path::PathBuf;
use std::sync::atomic::Ordering;

use regex::regex;
use serde_json::json;
use smidge_model::{Constraint, Finish, Request, Response, SeenFile, dialect};
use smidge_protocol::{Message, Problem, Reply, Stop, ToolCall};
use smidge_tools::{Registry, ToolOutput, USE};
use smidge_workspace::Change;

use crate::repeats::{Repeats, Repetition};
use crate::result::Shortfall;
use crate::route::Chosen;
use crate::run::{Ending, Run};
use crate::window::ask;
use crate::{PROMPTS, search_tool};

/// Replies in a row without a call that are sent back, before the run ends.
const MAX_PUSHBACKS: usize = 2;
const MIN_RESULT_BYTES: usize = 400;

/// `learned` is what guided work has found out, if that came first.
pub(crate) async fn run(
    run: &mut Run<'_>,
    chosen: &Chosen,
    learned: Option<&str>,
) -> Result<Ending, Problem> {
    run.update_pins().await?;
    run.brief(chosen, learned).await?;
    let has_grammar = chosen.model.capabilities().choices;
    let toolkit = run.bench.toolkit();
    let (tools, max_turns) =
        (toolkit.registry().specs(toolkit.settings()), toolkit.settings().max_turns);
    let (mut repeats, mut pushbacks, mut has_called) = (Repeats::default(), 0, false);
    let mut reviewed = Vec::new();
    let mut request = Request {
        tools,
        thinking_tokens: chosen.thinking_tokens,
        temperature: chosen.temperature,
        session: run.conversation.file(),
        ..Request::new(Vec::new())
    };

    for turn in 1..=max_turns {
        run.catch_up()?;
        // A fast model may first say why it cannot go on. For a slow one that costs too much.
        let must_call = (run.is_slow || has_grammar && pushbacks > 0) && run.needs_call()?;
        request.constraint = if must_call { Constraint::Call } else { Constraint::None };
        run.shape_step(&mut request, chosen, turn)?;
        request.seen_files = has_grammar.then(|| seen_files(run)).flatten();
        let Response { mut reply, finish, .. } = ask(run, chosen, &request).await?;
        run.iterations.store(turn, Ordering::Relaxed);
        run.bench.set_step(turn, format!("{}\n{}", reply.thinking, reply.text).trim().to_owned());
        run.conversation.number_calls(&mut reply.calls);
        // Some services refuse a history that holds an empty reply.
        if !(reply.text.trim().is_empty() && reply.calls.is_empty()) {
            run.conversation.push(Message::Assistant(reply.clone()))?;
        }

        if !reply.calls.is_empty() {
            (pushbacks, has_called) = (0, true);
            match dispatch(run, chosen, reply, &mut repeats, &mut reviewed).await? {
                Some(ending) => return Ok(ending),
                None if finish == Finish::Length => {
                    run.conversation.note(&PROMPTS.fill("cut_off", &[]))?
                }
                None => {}
            }
            continue;
        }
        let Some(Shortfall { summary, advice }) =
            object_to(run, &reply, finish, has_called).await?
        else {
            return Ok(Ending::done(reply.text.trim()));
        };
        pushbacks += 1;
        if pushbacks > MAX_PUSHBACKS {
            return Ok(Ending::failed(Stop::Stalled, summary));
        }
        run.bench.events().notice(summary);
        run.conversation.note(&advice)?;
        if reply.text.trim().is_empty() {
            // Thinking may have used up a server's whole budget.
            request.thinking_tokens = 0;
        }
    }

    // The last call may have finished the work, which only a test that failed before can show.
    let can_tell = run.has_failing_baseline();
    let stopped = format!("Stopped at the turn limit of {max_turns}.");
    Ok(if can_tell && run.judge().await?.is_none() {
        Ending::done(stopped)
    } else {
        Ending::failed(Stop::MaxTurns, stopped + " Raise --max-turns, or go on with --continue.")
    })
}

/// What an edit may quote. A pack's tools have other names and other rules.
fn seen_files(run: &Run<'_>) -> Option<Vec<SeenFile>> {
    let file =
        |(path, text): (PathBuf, String)| SeenFile { path: path.display().to_string(), text };
    let has_own_edit = run.bench.toolkit().registry().pack().is_none();
    has_own_edit.then(|| run.bench.seen_texts().into_iter().map(file).collect())
}

/// Runs one call, and gives what the model is told of it.
async fn carry_out(run: &Run<'_>, chosen: &Chosen, call: &ToolCall) -> Result<String, Problem> {
    if search_tool::is_called_by(call) {
        return run.search_as_tool(chosen, &call.id).await;
    }
    let call = mended(run.bench.toolkit().registry(), call.clone());
    // That is all that the grammar leaves of an edit to a file which the model has not seen.
    if call.tool == "edit" && call.args["old"] == "" && call.args["new"] == "" {
        let read = ToolCall::new("read", json!({ "path": call.args["path"] }));
        let ToolOutput { ok, text } = run.bench.call(ToolCall { id: call.id, ..read }).await;
        return Ok(if ok { PROMPTS.fill("read_first", &[("text", &text)]) } else { text });
    }
    Ok(run.bench.call(call).await.text)
}

/// Runs a reply's calls in order. Returns how the run ends, if one of them ends it.
async fn dispatch(
    run: &mut Run<'_>,
    chosen: &Chosen,
    reply: Reply,
    repeats: &mut Repeats,
    reviewed: &mut Vec<Change>,
) -> Result<Option<Ending>, Problem> {
    let mut ending = None;
    // All of the turn's results together get twice the room of one.
    let usual_limit = run.bench.output_bytes();
    run.bench.limit_output(
        (usual_limit * 2 / reply.calls.len()).clamp(MIN_RESULT_BYTES.min(usual_limit), usual_limit),
    );
    let count = reply.calls.len();
    for (number, call) in (1..).zip(reply.calls) {
        let mut output = "Not run: the turn has ended.".to_owned();
        if ending.is_none() {
            output = carry_out(run, chosen, &call).await?;
            match repeats.observe(&call, &output) {
                _ if run.bench.is_unattended() => {
                    ending = Some(Ending::failed(
                        Stop::Unanswered,
                        "Stopped: a question went unanswered.",
                    ))
                }
                Repetition::Fine => {}
                Repetition::Suspicious => {
                    output = format!("{output}\n{}", PROMPTS.fill("repeating", &[]))
                }
                Repetition::Stuck => {
                    let summary = format!(
                        "Stopped: the model is in a loop, repeating its {} call with the same result.",
                        call.tool
                    );
                    ending = Some(Ending::failed(Stop::Stalled, summary));
                }
            }
        }
        if number == count && ending.is_none() {
            output.extend(review(run, reviewed).await?.iter().flat_map(|remark| ["\n", remark]));
        }
        run.conversation.push(Message::Tool { id: call.id, tool: call.tool, output })?;
        run.bench.can_go_on()?;
    }
    run.bench.limit_output(usual_limit);
    Ok(ending)
}

/// What the model should hear of the files, if its turn has changed them.
async fn review(run: &mut Run<'_>, reviewed: &mut Vec<Change>) -> Result<Vec<String>, Problem> {
    let changes = run.bench.changes()?;
    if changes == *reviewed {
        return Ok(Vec::new());
    }
    let on_tests = run.review_tests(&changes).await?;
    let earlier = std::mem::replace(reviewed, changes);
    let errors = run.new_errors().await?;
    let on_errors = errors.map(|errors| PROMPTS.fill("new_errors", &[("errors", &errors)]));
    let mut remarks: Vec<_> = on_tests.into_iter().chain(on_errors).collect();
    // A slow model would spend a whole step on asking for the tests.
    if run.is_slow && remarks.is_empty() && run.has_failing_baseline() {
        remarks.push(run.try_step(&earlier).await?);
        *reviewed = run.bench.changes()?;
    }
    Ok(remarks.iter().map(|remark| run.bench.redact(remark)).collect())
}

/// A call with its near misses mended. A reply's calls come mended already, but only those to the
/// tools that its request listed.
pub fn mended(registry: &Registry, call: ToolCall) -> ToolCall {
    let mut call = registry.unwrap(call);
    if call.tool != USE {
        dialect::mend(&mut call, &registry.all());
    }
    call
}

/// What is wrong with finishing on `reply`, if anything.
async fn object_to(
    run: &mut Run<'_>,
    reply: &Reply,
    finish: Finish,
    has_called: bool,
) -> Result<Option<Shortfall>, Problem> {
    let text = reply.text.trim();
    let shortfall = |summary: &str, prompt| {
        Some(Shortfall { summary: summary.into(), advice: PROMPTS.fill(prompt, &[]) })
    };
    let by_wording = match () {
        () if finish == Finish::Length => {
            shortfall("The model's reply was cut off at its length limit.", "cut_off")
        }
        () if text.is_empty() => shortfall("The model gave an empty reply.", "empty"),
        // A plan is nothing but announcements.
        () if announces_a_step(text) && !(run.bench.is_planning() && text.contains("1.")) => {
            shortfall("The model announced a step and did not take it.", "announced")
        }
        () if run.intent.is_none() && claims_a_change(text) && run.bench.changes()?.is_empty() => {
            shortfall("The model claimed a change that it did not make.", "no_change")
        }
        () => None,
    };
    // A test that failed before says more than any wording.
    let tests_decide = has_called && run.has_failing_baseline();
    if by_wording.is_some() && !tests_decide {
        return Ok(by_wording);
    }
    Ok(run
        .judge()
        .await?
        .map(|by_facts| by_wording.filter(|_| finish == Finish::Length).unwrap_or(by_facts)))
}

/// Whether a reply ends by saying what comes next.
fn announces_a_step(reply: &str) -> bool {
    let wording = regex!(
        r"(?x) (^|[.!\n]\s*) ((first|now|next|ok|okay|sure)[,!]?\s+)*
            (i['’]ll | i\ will | i['’]m\ going\ to | i\ am\ going\ to | let\ me | let['’]s | i\ need\ to) \s+ (now\s+|first\s+)?
            ( start|begin|look|check|read|open|search|run|fix|edit|write|create|add|update|examine|take\ a\ look
            | investigate|inspect|explore|find|list|use|call|try )\b
            [^\n?]* (\s*```[^`]*```)? $"
    );
    wording.is_match(&reply.to_lowercase())
}

fn claims_a_change(reply: &str) -> bool {
    let wording = regex!(
        r"(?i)\bI(['’]ve| have)? (now |just |successfully )?(saved|written|wrote|created|edited|updated|fixed|changed|added|removed)\b"
    );
    wording.is_match(reply)
}
