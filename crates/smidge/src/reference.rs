//! Keeps the tables of `docs/reference.md` current. `./dev reference` writes them again.

use std::fs;

use clap::{Arg, Command, CommandFactory};
use smidge_protocol::ToolSpec;
use smidge_settings::{Home, Leeway, Settings, Sources, describe_keys};
use smidge_tools::{CORE_TOOLSET, Toolkit};

use crate::Extensions;
use crate::cli::Cli;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference.md");

#[test]
fn the_reference_is_current() {
    let stored = fs::read_to_string(PAGE).unwrap();
    let cli = Cli::command();
    let parts = [
        ("commands", commands(&cli, "", "")),
        ("task flags", flags(&cli, false)),
        ("flags", flags(&cli, true)),
        ("slash commands", slash_commands()),
        ("settings", settings()),
        ("tools", tools()),
    ];
    let current = parts.iter().fold(stored.clone(), |page, (name, part)| {
        let mark = format!("<!-- generated: {name} -->\n");
        let (before, rest) = page.split_once(&mark).unwrap_or_else(|| panic!("no {mark}"));
        let after = &rest[rest.find("<!-- end -->").unwrap()..];
        format!("{before}{mark}\n{part}\n{after}")
    });
    if std::env::var_os("SMIDGE_WRITE_REFERENCE").is_some() {
        fs::write(PAGE, current).unwrap();
    } else {
        assert!(stored == current, "docs/reference.md is out of date; run ./dev reference");
    }
}

fn table<const N: usize>(head: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let line = |cells: [String; N]| {
        format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "))
    };
    let body: String = rows.into_iter().map(line).collect();
    format!("{}|{}\n{body}", line(head.map(String::from)), "---|".repeat(N))
}

fn code(text: &str) -> String {
    format!("`{}`", text.trim_end())
}

/// A list of the subcommands, each with its own arguments under it.
fn commands(parent: &Command, path: &str, indent: &str) -> String {
    let mut list = String::new();
    for command in parent.get_subcommands().filter(|command| !command.is_hide_set()) {
        let path = format!("{path}{} ", command.get_name());
        let positionals: Vec<_> = command.get_positionals().map(usage).collect();
        let about = command.get_about().unwrap_or_else(|| panic!("{path}has no help"));
        list += &format!("{indent}- {}: {about}\n", code(&(path.clone() + &positionals.join(" "))));
        for arg in command.get_arguments() {
            if arg.get_help().is_some() && !arg.is_hide_set() {
                list += &format!("{indent}  - {}: {}\n", code(&usage(arg)), help(arg));
            }
        }
        list += &commands(command, &path, &format!("{indent}  "));
    }
    list
}

fn flags(cli: &Command, global: bool) -> String {
    let args = cli.get_arguments().filter(|arg| arg.is_global_set() == global);
    table(["Flag", "Meaning"], args.map(|arg| [code(&usage(arg)), help(arg)]))
}

fn usage(arg: &Arg) -> String {
    let value = match arg.get_value_names() {
        Some([name, ..]) => name.to_string(),
        _ => arg.get_id().as_str().to_uppercase(),
    };
    if arg.is_positional() {
        let more = if matches!(arg.get_action(), clap::ArgAction::Append) { "..." } else { "" };
        let value = value + more;
        return if arg.is_required_set() { value } else { format!("[{value}]") };
    }
    let short = arg.get_short().map(|letter| format!("-{letter}"));
    let long = arg.get_long().map(|name| format!("--{name}"));
    let names = short.into_iter().chain(long).collect::<Vec<_>>().join(", ");
    if !arg.get_action().takes_values() {
        names
    } else if arg.is_require_equals_set() {
        format!("{names}[={value}]")
    } else {
        format!("{names} {value}")
    }
}

fn help(arg: &Arg) -> String {
    let text = arg.get_help().map(ToString::to_string).unwrap_or_default();
    let choices: Vec<_> =
        arg.get_possible_values().iter().map(|choice| code(choice.get_name())).collect();
    let mut notes = Vec::new();
    if arg.get_action().takes_values() && !choices.is_empty() {
        notes.push(choices.join(", "));
    }
    if let [default] = arg.get_default_values() {
        notes.push(format!("default {}", code(&default.to_string_lossy())));
    }
    if notes.is_empty() { text } else { format!("{text} ({})", notes.join("; ")) }
}

fn slash_commands() -> String {
    let rows = smidge_chat::slash_commands().iter().map(|command| {
        [code(&format!("/{} {}", command.name, command.arguments)), command.help.to_owned()]
    });
    table(["Command", "Meaning"], rows)
}

fn settings() -> String {
    let rows = describe_keys().into_iter().map(|key| {
        let default = key.default.map(|value| format!(" = {value}")).unwrap_or_default();
        let untrusted = match key.untrusted {
            Leeway::None => "",
            Leeway::Lower => "lower",
            Leeway::Set => "set",
        };
        let meaning = key.meaning.trim_end_matches('.');
        [code(&format!("{}{default}", key.name)), meaning.to_owned(), untrusted.to_owned()]
    });
    table(["Key and default", "Meaning", "Untrusted"], rows)
}

fn tools() -> String {
    // Some tools are added only as a toolkit opens.
    let (project, home) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let home = Home::at(home.path());
    let settings = Settings::load(&home, project.path(), Sources::default()).unwrap();
    let toolkit = Toolkit::new(project.path(), &home, settings).unwrap();
    let toolkit = toolkit.with_registry(Extensions::default().tools);
    let registry = toolkit.registry();

    let mut list = String::new();
    for toolset in [CORE_TOOLSET].into_iter().chain(registry.toolsets()) {
        list += &format!("- **{toolset}**\n");
        for tool in registry.in_toolset(toolset) {
            list += &format!("  - {}: {}\n", code(&signature(tool)), tool.description);
        }
    }
    list
}

fn signature(tool: &ToolSpec) -> String {
    let parameters: Vec<_> = tool
        .properties()
        .map(|(name, _)| format!("{name}{}", if tool.requires(name) { "" } else { "?" }))
        .collect();
    format!("{}{{{}}}", tool.name, parameters.join(","))
}
