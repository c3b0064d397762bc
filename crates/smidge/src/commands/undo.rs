//! `smidge undo`.

use serde_json::json;
use smidge_tools::{Toolkit, problem};
use smidge_workspace::history::{Entry, Which};

use super::{Status, local_time, table};
use crate::app::App;
use crate::cli::Undo;

pub(super) async fn run(app: &App, toolkit: &Toolkit, options: &Undo) -> Status {
    if options.list {
        return list(app, toolkit);
    }
    let which =
        options.id.map_or(if options.redo { Which::Redo } else { Which::Latest }, Which::Id);
    take_back(app, toolkit, which, options.dry_run).await
}

/// The status is 1 if a conflict left anything as it was.
pub(super) async fn take_back(app: &App, toolkit: &Toolkit, which: Which, dry_run: bool) -> Status {
    let _lock = toolkit.lock().await?;
    let entries = toolkit.history().list().map_err(problem)?;
    let report = toolkit.history().undo(which, dry_run).map_err(problem)?;
    let chosen: Vec<_> = entries.iter().filter(|entry| report.undone.contains(&entry.id)).collect();
    let restored = report
        .restored
        .iter()
        .map(|restored| (restored.path.display().to_string(), restored.action.to_string()));
    let conflicts = report.conflicts.iter().map(|conflict| {
        let copy = conflict
            .earlier
            .as_ref()
            .map(|path| format!("; its earlier version is {}", path.display()));
        (
            conflict.path.display().to_string(),
            format!("{}{}", conflict.reason, copy.unwrap_or_default()),
        )
    });
    let (restored, conflicts): (Vec<_>, Vec<_>) = (restored.collect(), conflicts.collect());

    let verb = if dry_run { "Would undo" } else { "Undoing" };
    let heading = |entry: &&Entry| {
        let kind = if entry.is_undo { "entry" } else { "request" };
        format!("{verb} {kind} {}: {}", entry.id, label(entry))
    };
    let mut lines: Vec<_> = chosen.iter().map(heading).collect();
    lines.extend(restored.iter().map(|(path, action)| format!("{action} {path}")));
    lines.extend(conflicts.iter().map(|(path, reason)| format!("conflict: {path}: {reason}")));
    lines.push(match () {
        () if dry_run => "This was a dry run; nothing has changed.".into(),
        () if restored.is_empty() => "Nothing was restored.".into(),
        () => report
            .id
            .map(|id| format!("`smidge undo {id}` takes this undo back."))
            .unwrap_or_default(),
    });
    let data = json!({
        "id": report.id,
        "undone": report.undone,
        "labels": chosen.iter().rev().map(|entry| &entry.label).collect::<Vec<_>>(),
        "restored": restored.iter().map(|(path, action)| json!({ "path": path, "action": action })).collect::<Vec<_>>(),
        "conflicts": conflicts.iter().map(|(path, reason)| json!({ "path": path, "reason": reason })).collect::<Vec<_>>(),
    });
    app.output.result(&data, &lines.join("\n"));
    Ok(u8::from(!conflicts.is_empty()))
}

fn label(entry: &Entry) -> String {
    let request = format!("{:.50}", entry.label.lines().next().unwrap_or_default());
    let targets: Vec<_> = entry.undid.iter().map(u64::to_string).collect();
    match () {
        () if !entry.is_undo => request,
        () if entry.is_aside => format!("work set aside ({request})"),
        () if targets.is_empty() => format!("unfinished undo ({request})"),
        () => format!("undo of {} ({request})", targets.join(", ")),
    }
}

fn fate(entry: &Entry) -> &'static str {
    match entry.unrestored.len() {
        0 if entry.undone => "(undone)",
        0 => "",
        left if left < entry.paths.len() => "(partly undone)",
        _ => "(left in conflict)",
    }
}

fn list(app: &App, toolkit: &Toolkit) -> Status {
    let entries = toolkit.history().list().map_err(problem)?;
    let time = |entry: &Entry| jiff::Timestamp::try_from(entry.time).unwrap_or_default();
    let row = |entry: &Entry| {
        let first = entry.paths.first().map(|path| path.display().to_string()).unwrap_or_default();
        let paths = if entry.paths.len() > 1 {
            format!("{first} and {} more", entry.paths.len() - 1)
        } else {
            first
        };
        vec![entry.id.to_string(), local_time(time(entry)), label(entry), paths, fate(entry).into()]
    };
    let data = |entry: &Entry| {
        let paths: Vec<_> = entry.paths.iter().map(|path| path.to_string_lossy()).collect();
        let unrestored: Vec<_> =
            entry.unrestored.iter().map(|path| path.to_string_lossy()).collect();
        json!({ "id": entry.id, "time": time(entry).to_string(), "label": entry.label, "is_undo": entry.is_undo, "undid": entry.undid, "undone": entry.undone, "unrestored": unrestored, "paths": paths })
    };
    let text = if entries.is_empty() {
        "Nothing to undo here.".into()
    } else {
        table(&entries.iter().map(row).collect::<Vec<_>>())
    };
    app.output.result(&entries.iter().map(data).collect::<Vec<_>>(), &text);
    Ok(0)
}
