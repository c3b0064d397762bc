//! `smidge doctor`.

use serde_json::{Map, json};
use smidge_model::{Speed, Speedometer};
use smidge_protocol::Role;
use smidge_tools::Toolkit;

use super::Status;
use crate::app::{App, remember_speed, remote};
use crate::local;

/// The status is 1 if anything needs the user's attention.
pub(super) async fn run(app: &App, toolkit: &Toolkit) -> Status {
    let mut facts = vec![("version", env!("CARGO_PKG_VERSION").to_owned())];
    let mut problems = Vec::new();
    local::examine_build(&app.settings, &mut facts, &mut problems);
    let mut speed = Speedometer::guessing(Speed::CPU);
    let model = if remote(app.model_name()).is_some() {
        app.models().get(Role::Main).await.map(|model| {
            let capabilities = model.capabilities();
            let place = capabilities.host.as_ref().map_or("on this machine".to_owned(), |host| {
                format!("off this machine, at {host}")
            });
            speed = capabilities.speed.clone();
            [app.model_name().to_owned(), place, format!("{} tokens", capabilities.window)]
        })
    } else {
        local::examine_model(app.model_name(), &app.home, &app.settings).inspect(|[name, ..]| {
            remember_speed(&speed, name, Role::Main, &app.home, &app.settings);
        })
    };
    match model {
        Ok([name, place, context]) => {
            facts.extend([("model", format!("{name}, {place}")), ("context", context)]);
            facts.extend(speed.measured().map(|speed| ("speed", speed.to_string())));
        }
        Err(problem) => problems.push(problem),
    }
    facts.push((
        "sandbox",
        toolkit.sandbox().to_string().trim_start_matches("sandbox: ").trim_end().to_owned(),
    ));
    facts.push(("settings", app.home.settings_file().display().to_string()));
    facts.push(("data", app.home.data.display().to_string()));

    let mut lines: Vec<_> = facts
        .iter()
        .map(|(name, value)| format!("{name:13}{}", value.replace('\n', &format!("\n{:13}", ""))))
        .collect();
    lines.extend(problems.iter().map(|problem| format!("\nproblem: {problem}")));
    let mut data: Map<_, _> =
        facts.into_iter().map(|(name, value)| (name.to_owned(), json!(value))).collect();
    data.insert("problems".into(), json!(problems));
    app.output.result(&data, &lines.join("\n"));
    Ok(u8::from(!problems.is_empty()))
}
