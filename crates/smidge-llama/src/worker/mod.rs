//! The process that holds a model's weights and cache.

mod cache;
mod candidate;
mod connection;
mod draft;
mod embedding;
mod eyes;
mod healing;
mod inbox;
mod review;
mod running;
mod scheduler;
mod snapshots;
mod task;

use std::ffi::{CStr, c_char, c_void};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use llama_cpp_2::context::params::LlamaContextParams;
use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::token::LlamaToken;
use llama_cpp_2::token_type::LlamaTokenAttr;
use rustix::fd::{BorrowedFd, FromRawFd, OwnedFd};
use rustix::io::fcntl_getfd;
use rustix::process::{Signal, getpid, kill_process, setsid};
use smidge_kernels::Weights;
use smidge_protocol::Problem;

use crate::backend::backend;
use crate::launch::{Assignment, wants_kernels};
use crate::wire::{self, Description};
use crate::{Placement, Plan, machine, plan};
use cache::Cache;
use connection::{Queue, Service};
use embedding::Embedder;
use eyes::Eyes;
use inbox::{Inbox, Work};
use scheduler::Scheduler;
use snapshots::{Shelf, Snapshots};

const IDLE: Duration = Duration::from_secs(10 * 60);
/// How long a worker that is told to stop gets to end its decode and save its snapshots.
const GRACE: Duration = Duration::from_secs(30);

/// Anything that llama.cpp or the system refuses. It ends the worker; the client starts another.
type Failure = Box<dyn std::error::Error>;

/// The whole of a worker process. `argument` is the one that [`crate::Launcher`] added to its
/// command line. Standard error is the log; a [`Problem`] goes to standard output as JSON.
pub fn main(argument: &str) -> ! {
    let status = match run(argument) {
        Ok(()) => 0,
        Err(failure) => {
            eprintln!("error: {failure}");
            let Some(problem) = failure.downcast_ref::<Problem>() else { std::process::exit(1) };
            drop(std::io::stdout().write_all(&wire::encode(problem)));
            if problem.hint == plan::MAKE_ROOM { wire::NO_ROOM } else { 1 }
        }
    };
    std::process::exit(status)
}

/// The worker outlives its client, and would keep any lock or pipe that the client's caller has open.
fn close_inherited() -> std::io::Result<()> {
    let names = std::fs::read_dir("/dev/fd")?.flatten().map(|entry| entry.file_name());
    for descriptor in names.filter_map(|name| name.to_str()?.parse().ok()).filter(|&it| it > 2) {
        // SAFETY: it is open. All that this program opens is closed on exec, so nothing here owns any other.
        unsafe {
            if fcntl_getfd(BorrowedFd::borrow_raw(descriptor)).is_ok_and(|flags| flags.is_empty()) {
                drop(OwnedFd::from_raw_fd(descriptor));
            }
        }
    }
    Ok(())
}

fn run(argument: &str) -> Result<(), Failure> {
    let Assignment { config, socket, snapshots, version } = serde_json::from_str(argument)?;
    // Leave the terminal, so that its Ctrl-C reaches only the client.
    setsid()?;
    close_inherited()?;
    let lock = File::create(socket.with_extension("lock"))?;
    if lock.try_lock().is_err() {
        return Ok(());
    }
    // The log is this worker's now. It may be a terminal, which cannot be emptied.
    let _ = rustix::fs::ftruncate(std::io::stderr(), 0);

    // SAFETY: the callback lives for ever, and uses no data.
    unsafe { llama_cpp_sys_2::llama_log_set(Some(log), std::ptr::null_mut()) };

    let (plan, placement) =
        Plan::new(&config.model, config.window, machine::memory().free, &machine::gpus())?;
    let weights =
        weights(&config.model, plan, &placement).ok_or_else(|| unloadable(&config.model))?;
    let model = weights.model();
    let no_room = |failure| {
        Problem::model(
            format!("cannot set up a window of {} tokens: {failure}", plan.window),
            "free some memory, or choose a smaller --context",
        )
    };
    let parameters = parameters(config.threads as i32);
    let description = describe(model, plan);
    let eyes = Arc::new(Mutex::new(Eyes::new(weights, parameters.clone(), plan.window)));
    let served = if config.embeds {
        let (mut embedder, (sender, requests)) =
            (Embedder::new(model, parameters).map_err(no_room)?, mpsc::channel());
        listen(&socket, Service { model, description, queue: Queue::Embedding(sender), eyes })?;
        embedder.serve(&requests, IDLE)
    } else {
        let cache = Cache::new(weights, plan, parameters).map_err(no_room)?;
        let (sender, tasks) = mpsc::channel();
        listen(&socket, Service { model, description, queue: Queue::Generation(sender), eyes })?;
        // Some models encode positions differently in a longer window.
        let shelf = Shelf::new(snapshots.into(), format!("{version}-{}", plan.window));
        let inbox = Inbox::new(tasks, Snapshots::new(model, shelf), IDLE);
        Scheduler::new(model, cache, plan.width).serve(inbox)
    };
    drop(fs::remove_file(&socket));
    served
}

fn parameters(threads: i32) -> LlamaContextParams {
    LlamaContextParams::default().with_n_threads(threads).with_n_threads_batch(threads)
}

/// Leaves out llama.cpp's debugging messages, of which a GPU has one for every token.
unsafe extern "C" fn log(
    level: llama_cpp_sys_2::ggml_log_level,
    text: *const c_char,
    _: *mut c_void,
) {
    if level != llama_cpp_sys_2::GGML_LOG_LEVEL_DEBUG {
        // SAFETY: llama.cpp passes a C string that outlasts the call.
        drop(std::io::stderr().write_all(unsafe { CStr::from_ptr(text) }.to_bytes()));
    }
}

fn listen(socket: &Path, service: Service) -> Result<(), Failure> {
    drop(fs::remove_file(socket));
    let listener = UnixListener::bind(socket)?;
    let shared = Arc::new((service, socket.to_owned()));
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let shared = Arc::clone(&shared);
            std::thread::spawn(move || {
                let (service, socket) = &*shared;
                let stop = || {
                    drop(fs::remove_file(socket));
                    if let Queue::Generation(work) = &service.queue {
                        drop(work.send(Work::Stop));
                        std::thread::sleep(GRACE);
                    }
                    // A plain exit would run llama.cpp's destructors under a decode in progress.
                    let _ = kill_process(getpid(), Signal::KILL);
                };
                // The listener holds one reference, and each client's thread one.
                service.attend(&stream, stop, || Arc::strong_count(&shared) <= 2);
            });
        }
    });
    Ok(())
}

fn weights(path: &Path, plan: Plan, placement: &Placement) -> Option<Weights> {
    if !wants_kernels() {
        eprintln!("smidge's kernels are off");
        return Some(Weights::stock(load(path, placement)?));
    }
    let instructions = machine::kernel_instructions();
    let model = match plan.suits_kernels && instructions.is_some() {
        true => smidge_kernels::load_as_it_is(backend(), path),
        false => load(path, placement),
    };
    Some(Weights::patched(model?, instructions))
}

fn load(path: &Path, placement: &Placement) -> Option<LlamaModel> {
    placement.apply(|parameters| LlamaModel::load_from_file(backend(), path, parameters)).ok()?.ok()
}

fn unloadable(path: &Path) -> Problem {
    Problem::model(
        format!(
            "llama.cpp cannot load {}: memory ran out, or it does not support this model",
            path.display()
        ),
        "the model's log in smidge's cache folder says which; free some memory, or choose another model",
    )
}

fn describe(model: &LlamaModel, plan: Plan) -> Description {
    let vocabulary = model.vocab();
    let text = |token: LlamaToken| {
        let piece =
            if token.0 < 0 { Vec::new() } else { vocabulary.token_to_piece(token, true, None) };
        String::from_utf8_lossy(&piece).into_owned()
    };
    let template = model.meta_val_str("tokenizer.chat_template").ok();
    // User-defined tokens are matched even in plain text. Most are only words or runs of spaces,
    // but the tags that the template writes, such as `</tool_response>`, carry meaning.
    let is_marker = |&token: &LlamaToken| {
        let kind = vocabulary.attr(token);
        let is_tag = |text: String| {
            text.starts_with(['<', '['])
                && template.as_ref().is_some_and(|template| template.contains(&text))
        };
        kind.intersects(LlamaTokenAttr::Control | LlamaTokenAttr::Unknown)
            || (kind.contains(LlamaTokenAttr::UserDefined) && is_tag(text(token)))
    };
    let infill = [vocabulary.fim_pre(), vocabulary.fim_suf(), vocabulary.fim_mid()].map(text);
    Description {
        infill: infill.iter().all(|marker| !marker.is_empty()).then_some(infill),
        bos: text(vocabulary.bos()),
        eos: text(vocabulary.eos()),
        adds_bos: vocabulary.should_add_bos(),
        markers: vocabulary.tokens().filter(is_marker).map(text).collect(),
        turn_ends: vocabulary
            .tokens()
            .filter(|&token| vocabulary.is_eog(token))
            .map(text)
            .collect(),
        parameters: model.n_params(),
        window: plan.window,
        width: plan.width,
        lines: cache::lines(model),
        template,
    }
}

#[cfg(test)]
mod differential;
#[cfg(test)]
mod tests;
