//! The commands that change a setting, until smidge ends.

use std::str::FromStr;
use std::sync::Arc;

use smidge_protocol::{Mode, Permissions, Problem};
use smidge_tools::{Ticket, clip_end};

use super::{Choices, Done, listing};
use crate::prose::markdown;
use crate::runner::Runner;
use crate::state::Shared;

const TEST_OUTPUT_BYTES: usize = 3000;

pub(super) fn models(shared: &Shared) -> Choices {
    (shared.offers)().into_iter().map(|offer| (offer.name, offer.status)).collect()
}

pub(super) fn modes(_: &Shared) -> Choices {
    let modes = [
        (Mode::Auto, "whichever suits the model"),
        (Mode::Tools, "the model picks each step"),
        (Mode::Guided, "smidge picks the steps, and the model fills them in"),
    ];
    modes.map(|(mode, help)| (mode.to_string(), help.into())).into()
}

pub(super) fn levels(_: &Shared) -> Choices {
    let levels = Permissions::ALL.map(|level| (level.to_string(), level.meaning().into()));
    levels.into()
}

pub(super) async fn model(runner: &mut Runner, name: &str) -> Done {
    if name.is_empty() {
        let (now, list) =
            (runner.shared.read().shown.model.clone(), listing("model", models(&runner.shared)));
        let more = "`FILE.gguf`, `hf:OWNER/REPO` and `PROVIDER:NAME` work too.";
        runner.shared.report(format!("The model is {}.\n\n{list}\n{more}", markdown(&now)));
        return Ok(());
    }
    let earlier = runner.flags.model.clone();
    runner.adjust(|flags| flags.model = Some(name.to_owned()))?;
    runner.renew_models();
    if let Err(problem) = async {
        runner.prepare_model().await?;
        runner.load_now().await
    }
    .await
    {
        runner.adjust(|flags| flags.model = earlier)?;
        runner.renew_models();
        return Err(problem);
    }
    let status = runner.shared.read().shown.clone();
    let place =
        status.host.map(|host| format!(", off this machine, at {host}")).unwrap_or_default();
    runner.shared.say(format!("The model is now {}{place}.", status.model));
    Ok(())
}

pub(super) async fn mode(runner: &mut Runner, name: &str) -> Done {
    let now = runner.shared.read().shown.mode;
    let Some(mode) = choose(&runner.shared, "mode", name, now, modes)? else { return Ok(()) };
    runner.adjust(|flags| flags.mode = Some(mode))?;
    runner.shared.say(format!("The mode is now {mode}."));
    Ok(())
}

pub(super) fn permissions(shared: &Arc<Shared>, name: &str) -> Done {
    let status = shared.read().status();
    let now = status.permissions.unwrap_or(Permissions::Workspace);
    let Some(level) = choose(shared, "permissions", name, now, levels)? else { return Ok(()) };
    shared.change(|state| {
        state.chosen_permissions = Some(level);
        state.pass_on_permissions();
        if level == Permissions::ReadOnly && state.scribe.is_in_request() {
            // Without an answer, each counts as refused.
            state.questions.clear();
        }
    });
    shared.say(format!("Permissions are now {level}: {}.", level.meaning()));
    if level < now && status.shells.iter().any(|shell| shell.is_running) {
        shared.say("What runs in a shell already keeps the rights that it began with.");
    }
    Ok(())
}

pub(super) async fn test(runner: &mut Runner, command: &str) -> Done {
    if command.is_empty() {
        return run_tests(runner).await;
    }
    let command = Some(unquoted(command)).filter(|it| !it.eq_ignore_ascii_case("off"));
    runner.adjust(|flags| flags.test = command.map(str::to_owned))?;
    let shown = runner.shared.read().shown.test.clone();
    runner.shared.say(match shown {
        Some(command) => format!("A request is now done only if `{command}` passes."),
        None => "No test command is set now.".into(),
    });
    Ok(())
}

async fn run_tests(runner: &mut Runner) -> Done {
    let command = runner.flags.test.clone().ok_or_else(|| {
        Problem::usage("no test command is set", "set one, as in: /test pytest -q")
    })?;
    let run = async |ticket: &Ticket<'_>| ticket.tester(&command).run(None).await;
    let run = runner.directly(run).await??;
    if !run.passed() && !run.output.trim().is_empty() {
        runner.shared.say(clip_end(run.output.trim(), TEST_OUTPUT_BYTES));
    }
    Ok(())
}

/// People put a command in quotes, as --test needs it.
fn unquoted(command: &str) -> &str {
    let inside =
        |quote| command.strip_prefix(quote)?.strip_suffix(quote).filter(|it| !it.contains(quote));
    ['\'', '"', '`'].into_iter().find_map(inside).unwrap_or(command)
}

/// The value called `name`. Without a name, it lists the choices and gives none.
fn choose<T: FromStr + ToString>(
    shared: &Shared,
    command: &str,
    name: &str,
    now: T,
    choices: fn(&Shared) -> Choices,
) -> Result<Option<T>, Problem> {
    let choices = choices(shared);
    if name.is_empty() {
        shared.report(format!("Now: {}.\n\n{}", now.to_string(), listing(command, choices)));
        return Ok(None);
    }
    name.parse().map(Some).map_err(|_| {
        let names: Vec<_> = choices.into_iter().map(|(name, _)| name).collect();
        Problem::usage(
            format!("/{command} has no choice `{name}`"),
            format!("use one of {}", names.join(", ")),
        )
    })
}
