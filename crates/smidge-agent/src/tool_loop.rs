//! Tools mode: sample, dispatch, append, until the model finishes and has earned it.

use std::path::PathBuf;
use std::sync::atomic::Ordering;

use serde_json::json;
use smidge_model::{Constraint, Finish, Request, Response, SeenFile};
use smidge_protocol::{Message, Problem, Reply, RequestKind, Stop, ToolCall};
use smidge_tools::{Intent, ToolOutput};
use smidge_verify::{Claim, Shortfall, Verdict};
use smidge_workspace::Change;

use crate::judge::Judgment;
use crate::repeats::{Repeats, Repetition};
use crate::run::{Chosen, Ending, Run};
use crate::window::ask;
use crate::{PROMPTS, QUESTIONS, mended, search_tool};

/// Replies in a row without a call that are sent back, before the run ends.
const MAX_PUSHBACKS: usize = 2;
/// Where the user sets no limit, a fast model goes on this long while it makes progress.
const MOST_TURNS: usize = 200;
const MIN_RESULT_BYTES: usize = 400;

/// `learned` is what guided work has found out, if that came first.
pub(crate) async fn run(
    run: &mut Run<'_>,
    chosen: &Chosen,
    learned: Option<&str>,
) -> Result<Ending, Problem> {
    run.guesses.clear();
    run.update_pins().await?;
    run.brief(chosen, learned).await?;
    let has_grammar = chosen.model.capabilities().choices;
    let toolkit = run.ticket.toolkit();
    let (settings, mut last_progress) = (toolkit.settings(), 0);
    let tools = toolkit.registry().specs(settings);
    let max_turns =
        if run.is_slow || settings.is_set("max_turns") { settings.max_turns } else { MOST_TURNS };
    let (mut repeats, mut pushbacks) = (Repeats::default(), 0);
    let (mut reviewed, mut lacked_leave) = (Vec::new(), false);
    let mut request = Request {
        tools,
        thinking_tokens: chosen.thinking_tokens,
        temperature: chosen.temperature,
        session: run.conversation.file(),
        ..Request::new(Vec::new())
    };

    for turn in 1..=max_turns {
        if turn - last_progress > settings.max_turns {
            let summary = format!(
                "Stopped: {} turns brought no change and no new result.",
                settings.max_turns
            );
            return Ok(Ending::failed(Stop::Stalled, summary));
        }
        run.pin_folder_instructions()?;
        tell_of_outside_changes(run)?;
        run.hear_steering().await?;
        // A fast model may first say why it cannot go on. For a slow one that costs too much.
        let must_call = (run.is_slow || has_grammar && pushbacks > 0) && run.needs_call()?;
        request.constraint = if must_call { Constraint::Call } else { Constraint::None };
        run.shape_step(&mut request, chosen, turn)?;
        request.seen_files = has_grammar.then(|| seen_files(run)).flatten();
        let Response { mut reply, finish, .. } = ask(run, chosen, &request).await?;
        run.iterations.store(turn, Ordering::Relaxed);
        if !run.takes_reply(&reply) {
            continue;
        }
        run.ticket.set_step(turn, format!("{}\n{}", reply.thinking, reply.text).trim().to_owned());
        run.conversation.number_calls(&mut reply.calls);
        // Some services refuse a history that holds an empty reply.
        if !(reply.text.trim().is_empty() && reply.calls.is_empty()) {
            run.conversation.push(Message::Assistant(reply.clone()))?;
        }

        if !reply.calls.is_empty() {
            pushbacks = 0;
            let before = (repeats.results(), reviewed.clone());
            if let Some(ending) = dispatch(run, chosen, reply, &mut repeats, &mut reviewed).await? {
                return Ok(ending);
            }
            if repeats.results() > before.0 || reviewed != before.1 {
                last_progress = turn;
            }
            if finish == Finish::Length {
                run.conversation.note(&PROMPTS.fill("cut_off", &[]))?;
            }
            continue;
        }
        let (ending, advice) = try_to_end(run, reply.text.trim(), finish).await?;
        pushbacks += 1;
        let Some(advice) = advice else { return Ok(ending) };
        // The user's leave is theirs to give, so the model hears only once that it is lacking.
        if matches!(ending.verdict, Some(Verdict::NotDone(Shortfall::NeedsLeave { .. }))) {
            if std::mem::replace(&mut lacked_leave, true) {
                return Ok(ending);
            }
        } else if pushbacks > MAX_PUSHBACKS {
            return Ok(Ending { stop: Stop::Stalled, ..ending });
        }
        run.ticket
            .events()
            .notice(ending.summary.strip_prefix(reply.text.trim()).unwrap_or_default().trim());
        run.conversation.note(&advice)?;
        if reply.text.trim().is_empty() {
            // Thinking may have used up a server's whole budget.
            request.thinking_tokens = 0;
        }
    }

    // The last call may have finished the work, which only a test that failed before can show.
    let stopped = format!("Stopped at the turn limit of {max_turns}.");
    if run.failing_baseline().is_some() && !run.only_informs() {
        let judgment = run.judge(Claim::Done).await?;
        if judgment.is_done() {
            return Ok(judgment.into_ending(&stopped));
        }
    }
    Ok(Ending::failed(Stop::MaxTurns, stopped + " Raise --max-turns, or go on with --continue."))
}

/// Tells the model what the user has saved since its last turn.
fn tell_of_outside_changes(run: &mut Run<'_>) -> Result<(), Problem> {
    let changed = run.ticket.take_changed_meanwhile()?;
    if changed.is_empty() {
        return Ok(());
    }
    let paths: Vec<_> = changed.iter().map(|path| path.to_string_lossy()).collect();
    let paths = paths.join(", ");
    run.ticket.events().notice(format!("the model is told of changes to {paths}"));
    run.conversation.note(&PROMPTS.fill("changed_meanwhile", &[("paths", &paths)]))
}

/// What an edit may quote. A pack's tools have other names and other rules.
fn seen_files(run: &Run<'_>) -> Option<Vec<SeenFile>> {
    let file =
        |(path, text): (PathBuf, String)| SeenFile { path: path.display().to_string(), text };
    let has_own_edit = run.ticket.toolkit().registry().pack().is_none();
    has_own_edit.then(|| run.ticket.seen_texts().into_iter().map(file).collect())
}

/// Runs one call, and gives what the model is told of it.
async fn carry_out(run: &Run<'_>, chosen: &Chosen, call: &ToolCall) -> Result<String, Problem> {
    if search_tool::is_called_by(call) {
        return run.search_as_tool(chosen, &call.id).await;
    }
    let call = mended(run.ticket.toolkit().registry(), call.clone());
    // That is all that the grammar leaves of an edit to a file which the model has not seen.
    if call.tool == "edit" && call.args["old"] == "" && call.args["new"] == "" {
        let read = ToolCall::new("read", json!({ "path": call.args["path"] }));
        let ToolOutput { ok, text } = run.ticket.call(ToolCall { id: call.id, ..read }).await;
        return Ok(if ok { PROMPTS.fill("read_first", &[("text", &text)]) } else { text });
    }
    Ok(run.ticket.call(call).await.text)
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
    let usual_limit = run.ticket.output_bytes();
    run.ticket.limit_output(
        (usual_limit * 2 / reply.calls.len()).clamp(MIN_RESULT_BYTES.min(usual_limit), usual_limit),
    );
    let count = reply.calls.len();
    for (number, call) in (1..).zip(reply.calls) {
        let mut output = "Not run: the turn has ended.".to_owned();
        if ending.is_none() {
            output = carry_out(run, chosen, &call).await?;
            match repeats.observe(&call, &output) {
                _ if run.ticket.is_unattended() => {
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
        run.ticket.can_go_on()?;
    }
    run.ticket.limit_output(usual_limit);
    Ok(ending)
}

/// What the model should hear of the files, if its turn has changed them.
async fn review(run: &mut Run<'_>, reviewed: &mut Vec<Change>) -> Result<Vec<String>, Problem> {
    let changes = run.ticket.changes()?;
    if changes == *reviewed {
        return Ok(Vec::new());
    }
    let on_tests = run.review_tests(&changes).await?;
    let earlier = std::mem::replace(reviewed, changes);
    let errors = run.new_errors().await?;
    let on_errors = errors.map(|errors| PROMPTS.fill("new_errors", &[("errors", &errors)]));
    let mut remarks: Vec<_> = on_tests.into_iter().chain(on_errors).collect();
    // A slow model would spend a whole step on asking for the tests.
    if run.is_slow && remarks.is_empty() && run.failing_baseline().is_some() && !run.only_informs()
    {
        remarks.push(run.try_step(&earlier).await?);
        *reviewed = run.ticket.changes()?;
    }
    Ok(remarks.iter().map(|remark| run.ticket.redact(remark)).collect())
}

/// What a reply without a call comes to.
#[derive(Clone, Copy, PartialEq, Eq)]
enum LastWords {
    Claim(Claim),
    /// They say that files were changed.
    Changed,
    /// They announce a step.
    Next,
}

const LAST_WORDS: [(&str, LastWords); 6] = [
    ("changed", LastWords::Changed),
    ("answer", LastWords::Claim(Claim::Done)),
    ("question", LastWords::Claim(Claim::Asks)),
    ("unneeded", LastWords::Claim(Claim::NothingToChange)),
    ("failed", LastWords::Claim(Claim::Failed)),
    ("next", LastWords::Next),
];

/// How the work ends if `words` are the model's last, and what to tell it if it should go on.
async fn try_to_end(
    run: &mut Run<'_>,
    words: &str,
    finish: Finish,
) -> Result<(Ending, Option<String>), Problem> {
    let ticket = run.ticket;
    let unfinished = |why: &str, prompt| {
        let ending = Ending::failed(Stop::Stalled, format!("{words}\n{why}").trim());
        Ok((ending, Some(PROMPTS.fill(prompt, &[]))))
    };
    // A test that failed before says more than any words.
    if run.failing_baseline().is_some()
        && let verdict @ Verdict::Done { verified: true, .. } =
            run.verdict_as(ticket.intent().kind(), Claim::Done).await?
    {
        return Ok((Judgment::from(verdict).into_ending(words), None));
    }
    let meaning = match finish {
        Finish::Length => {
            return unfinished("The model's reply was cut off at its length limit.", "cut_off");
        }
        _ if words.is_empty()
            && (run.failing_baseline().is_none() || ticket.changes()?.is_empty()) =>
        {
            return unfinished("The model gave an empty reply.", "empty");
        }
        // A plan is nothing but announcements.
        _ if words.is_empty() || ticket.is_planning() => None,
        _ => ticket.interpreter().choose(&QUESTIONS["ending"], words, &LAST_WORDS).await?,
    };
    run.claims_change = meaning == Some(LastWords::Changed);
    let judgment = match meaning {
        Some(LastWords::Next) => {
            return unfinished("The model announced a step and did not take it.", "announced");
        }
        Some(LastWords::Changed)
            if ticket.intent() == Intent::Unclear && ticket.changes()?.is_empty() =>
        {
            run.verdict_as(RequestKind::Change, Claim::Done).await?.into()
        }
        Some(LastWords::Claim(claim)) => run.judge(claim).await?,
        _ => run.judge(Claim::Done).await?,
    };
    let advice = run.advice(&judgment).map(|advice| ticket.redact(&advice));
    Ok((judgment.into_ending(words), advice))
}
