//! The models that smidge runs itself. This is all that knows of llama.cpp; a build without the
//! `embedded` feature has `absent.rs` in its place.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use bytesize::ByteSize;
use smidge_chat::Download;
use smidge_llama::{
    Embedded, Entry, Launcher, LocalModel, Plan, Projector, Store, WorkerConfig, machine,
};
use smidge_model::Model;
use smidge_protocol::{Events, Problem, Role};
use smidge_settings::{Home, Settings};

use crate::app::OLLAMA_FILE;
use crate::commands::models::{Offer, served};

mod speed;

pub(crate) use speed::measure_speed;

pub(crate) fn work(assignment: &str) -> ExitCode {
    smidge_llama::worker::main(assignment)
}

pub(crate) async fn open(
    name: &str,
    role: Role,
    home: &Home,
    settings: &Settings,
    events: &Events,
) -> Result<Arc<dyn Model>, Problem> {
    Ok(Arc::new(start(name, role, home, settings, events).await?))
}

async fn start(
    name: &str,
    role: Role,
    home: &Home,
    settings: &Settings,
    events: &Events,
) -> Result<Embedded, Problem> {
    let model = match find(name, home)? {
        Some(model) if name.starts_with(OLLAMA_FILE) => model,
        found => {
            if found.is_none()
                && name == "auto"
                && let Some(offer) = served().await.first()
            {
                events.notice(format!(
                    "instead of a download, you could use --model {} ({})",
                    offer.name, offer.status
                ));
            }
            store(home).obtain(name, events).await?
        }
    };
    let config = WorkerConfig {
        model: model.path.clone(),
        window: settings.role(role).context,
        threads: settings.threads.unwrap_or_else(machine::threads),
        embeds: role == Role::Embed,
    };
    let embedded = Embedded::start(launcher(home)?, config, &model, events).await?;
    let serves_vision = role == Role::Vision || settings.role(Role::Vision).model.is_none();
    let named = settings.projector.clone().filter(|_| serves_vision);
    let projector = match named.or_else(|| projector_in_ollama(&model)) {
        Some(path) => Projector::At(path),
        None => Projector::Of { model, store: store(home), events: events.clone() },
    };
    Ok(embedded.with_projector(projector))
}

fn projector_in_ollama(model: &LocalModel) -> Option<PathBuf> {
    let name = model.name.strip_prefix(OLLAMA_FILE)?.strip_prefix(':')?;
    smidge_model::ollama::held_models().into_iter().find(|held| held.name == name)?.projector
}

/// What opening `name` would fetch first, if anything.
pub(crate) fn download(name: &str, home: &Home) -> Option<Download> {
    let store = store(home);
    if !matches!(find(name, home), Ok(None)) {
        return None;
    }
    let name =
        if name.eq_ignore_ascii_case("auto") { automatic_choice(&store)? } else { name.into() };
    let entry = Entry::all().iter().find(|entry| entry.name.eq_ignore_ascii_case(&name));
    Some(Download { gigabytes: entry.map(|entry| entry.gigabytes), name })
}

pub(crate) fn offers(home: &Home) -> Vec<Offer> {
    let store = store(home);
    let on_disk = |model: LocalModel, place: &str| Offer {
        status: format!("{place}, {}", ByteSize(model.bytes()).display().si()),
        path: Some(model.path.display().to_string()),
        name: model.name,
    };
    let automatic = automatic_choice(&store);
    let listed = |entry: &Entry| {
        let mut offer = store
            .find(&entry.name)
            .ok()
            .flatten()
            .map(|model| on_disk(model, "on disk"))
            .unwrap_or_else(|| Offer {
                name: entry.name.clone(),
                status: format!(
                    "{} GB to download; needs {} GB of memory",
                    entry.gigabytes, entry.memory
                ),
                path: None,
            });
        if automatic.as_ref() == Some(&entry.name) {
            offer.status += " (auto)";
        }
        offer
    };
    let mut offers: Vec<_> = Entry::all().iter().map(listed).collect();
    offers.extend(store.others().into_iter().map(|model| on_disk(model, "on disk")));
    offers.extend(held_by_ollama().map(|model| on_disk(model, "in Ollama's folder")));
    offers
}

pub(crate) async fn pull(name: &str, home: &Home, events: &Events) -> Result<String, Problem> {
    Ok(store(home).obtain(name, events).await?.path.display().to_string())
}

pub(crate) fn remove(name: &str, home: &Home) -> Result<String, Problem> {
    Ok(match store(home).remove(name)? {
        0 => format!("Removed {name}. Its data is shared; `hf cache prune` frees it once unused."),
        bytes => format!("Removed {name}, which frees {}.", ByteSize(bytes).display().si()),
    })
}

pub(crate) async fn stop(home: &Home) -> Result<usize, Problem> {
    launcher(home)?.stop_all().await
}

pub(crate) fn examine_build(
    settings: &Settings,
    facts: &mut Vec<(&str, String)>,
    problems: &mut Vec<Problem>,
) {
    smidge_llama::silence_llama_cpp();
    let unused = machine::unused_instructions();
    facts.push(("instructions", machine::instructions().join(" ")));
    facts.push(("kernels", if smidge_llama::wants_kernels() { "on" } else { "off" }.into()));
    facts.push(("threads", settings.threads.unwrap_or_else(machine::threads).to_string()));
    facts.push(("memory", free_of(machine::memory())));
    facts.push(("gpus", describe_gpus()));
    if !unused.is_empty() {
        problems.push(Problem::usage(
            format!(
                "this build is slower than this CPU allows: it does not use {}",
                unused.join(", ")
            ),
            "install a release, or build with RUSTFLAGS='-C target-cpu=native'",
        ));
    }
}

fn free_of(memory: machine::Memory) -> String {
    format!("{} free of {}", ByteSize(memory.free), ByteSize(memory.total))
}

fn describe_gpus() -> String {
    let describe = |gpu: &machine::Gpu| {
        let shared = if gpu.shares_ram { ", a part of the RAM" } else { "" };
        format!("{}: {}{shared}", gpu.name, free_of(gpu.memory))
    };
    match &machine::gpus()[..] {
        [] => "none that this build can use".into(),
        gpus => gpus.iter().map(describe).collect::<Vec<_>>().join("\n"),
    }
}

/// The model's name, where it is and its context, in words. Nothing is downloaded or loaded.
pub(crate) fn examine_model(
    name: &str,
    home: &Home,
    settings: &Settings,
) -> Result<[String; 3], Problem> {
    let Some(model) = find(name, home)? else {
        let wanted =
            automatic_choice(&store(home)).filter(|_| name == "auto").unwrap_or(name.to_owned());
        return Ok([wanted, "not downloaded yet".into(), "chosen when the model is loaded".into()]);
    };
    let (plan, placement) =
        Plan::new(&model.path, settings.context, machine::memory().free, &machine::gpus())?;
    let context = format!(
        "{} tokens, {} candidates at once, about {} of memory, {placement}",
        plan.window,
        plan.width,
        ByteSize(plan.memory)
    );
    Ok([model.name, model.path.display().to_string(), context])
}

fn automatic_choice(store: &Store) -> Option<String> {
    let on_disk = store.find("auto").ok().flatten().map(|model| model.name);
    on_disk.or_else(|| {
        Some(Entry::suited_to(machine::memory().free, machine::threads()).next()?.name.clone())
    })
}

fn find(name: &str, home: &Home) -> Result<Option<LocalModel>, Problem> {
    if !name.starts_with(OLLAMA_FILE) {
        return store(home).find(name);
    }
    let held =
        held_by_ollama().find(|model| model.name == name || model.name == format!("{name}:latest"));
    held.map(Some).ok_or_else(|| {
        Problem::model(format!("Ollama's folder has no {name}"), "see `smidge models`")
    })
}

fn held_by_ollama() -> impl Iterator<Item = LocalModel> {
    smidge_model::ollama::held_models().into_iter().map(|held| LocalModel {
        name: format!("{OLLAMA_FILE}:{}", held.name),
        path: held.path,
        sampling: Default::default(),
    })
}

fn store(home: &Home) -> Store {
    Store::in_cache(&home.cache, home.relocated)
}

fn launcher(home: &Home) -> Result<Launcher, Problem> {
    let program = std::env::current_exe().map_err(|error| {
        Problem::model(format!("cannot find smidge's own program: {error}"), "reinstall smidge")
    })?;
    Ok(Launcher {
        program,
        args: vec!["worker".into()],
        logs: home.cache.join("logs"),
        snapshots: home.snapshots(),
    })
}
