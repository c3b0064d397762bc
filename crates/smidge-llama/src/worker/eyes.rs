//! Answers a job that has an image.
//!
//! An image is no series of tokens, and some models give it fewer positions than cells. So such a
//! job gets a small context of its own, and the cache and the scheduler know nothing of it.

use std::num::NonZeroU32;

use base64::Engine;
use llama_cpp_2::context::LlamaContext;
use llama_cpp_2::context::params::LlamaContextParams;
use llama_cpp_2::llama_batch::LlamaBatch;
use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::mtmd::{
    MtmdBitmap, MtmdContext, MtmdContextParams, MtmdInputChunks, MtmdInputText, mtmd_default_marker,
};
use llama_cpp_2::token::LlamaToken;
use smidge_kernels::Weights;
use smidge_protocol::Problem;

use super::Failure;
use super::cache::MAX_BATCH;
use super::candidate::Candidate;
use super::task::Task;
use crate::backend::backend;
use crate::wire::{Report, Sight};

pub(super) struct Eyes {
    weights: Weights,
    parameters: LlamaContextParams,
    window: usize,
    /// Loaded for the first image, and kept with its path.
    projector: Option<(String, MtmdContext)>,
}

impl Eyes {
    pub(super) fn new(weights: Weights, parameters: LlamaContextParams, window: usize) -> Self {
        Self { weights, parameters, window, projector: None }
    }

    /// A failure ends only this task.
    pub(super) fn answer(&mut self, mut task: Task, sight: &Sight) {
        let Err(failure) = self.look(&mut task, sight) else {
            return task.report(Report::Finished);
        };
        task.report(Report::Failed(failure.downcast().map_or_else(
            |failure| {
                Problem::model(
                    format!("llama.cpp cannot show the model this image: {failure}"),
                    "the model's log in smidge's cache folder says why; free some memory, or try a smaller image",
                )
            },
            |problem| *problem,
        )));
    }

    fn look(&mut self, task: &mut Task, sight: &Sight) -> Result<(), Failure> {
        let kept = self.projector.take().filter(|(path, _)| *path == sight.projector);
        let loaded = kept.map_or_else(|| self.load(&sight.projector), Ok)?;
        let (_, projector) = self.projector.insert(loaded);
        let image = chunks(projector, &sight.image)?;

        let total = task.prompt.len() + image.total_tokens();
        if total >= self.window {
            return Err(Problem::window_exceeded(total, self.window).into());
        }
        task.max_tokens = task.max_tokens.min(self.window - total);
        let place = task.checkpoints.first().ok_or("the chat template drops the question")?;
        let (before, after) = task.prompt.split_at((*place).min(task.prompt.len() - 1));
        task.report(Report::Accepted { prompt_tokens: total, cached_tokens: 0 });
        task.report(Report::Reading { done: 0, total });

        // Where an image's tokens all attend to each other, they must be in one batch.
        let whole = if projector.decode_use_non_causal() { image.total_tokens() } else { 0 };
        let batch = MAX_BATCH.max(whole) as u32;
        let parameters = (self.parameters.clone())
            .with_n_ctx(NonZeroU32::new(batch.max((total + task.max_tokens) as u32)))
            .with_n_batch(batch)
            .with_n_ubatch(batch);
        let (mut context, hooks) = self.weights.new_context(backend(), parameters)?;
        hooks.watching(task.cancelled.watcher(), || {
            let position = read(&mut context, before, 0)?;
            let position =
                image.eval_chunks(projector, &mut context, position, 0, batch as i32, false)?;
            let position = read(&mut context, after, position)?;
            task.report(Report::Reading { done: total, total });
            write(self.weights.model(), &mut context, task, position)
        })
    }

    fn load(&self, path: &str) -> Result<(String, MtmdContext), Problem> {
        let parameters = MtmdContextParams {
            n_threads: self.parameters.n_threads(),
            print_timings: false,
            ..MtmdContextParams::default()
        };
        let projector = MtmdContext::init_from_file(path, self.weights.model(), &parameters).ok();
        let projector = projector.filter(MtmdContext::support_vision).ok_or_else(|| {
            Problem::model(
                format!("llama.cpp cannot load {path} as this model's projector"),
                "the model's log in smidge's cache folder says why; name the right file as `projector` in [roles.vision]",
            )
        })?;
        Ok((path.to_owned(), projector))
    }
}

/// The image in the tiles that the projector takes, between the markers that the model expects.
fn chunks(projector: &MtmdContext, image: &str) -> Result<MtmdInputChunks, Failure> {
    let bytes = base64::engine::general_purpose::STANDARD.decode(image)?;
    let bitmap = MtmdBitmap::from_buffer(projector, &bytes, false)?;
    let text = mtmd_default_marker().to_owned();
    let text = MtmdInputText { text, add_special: false, parse_special: true };
    Ok(projector.tokenize(text, &[&bitmap])?)
}

/// Reads `tokens` from `position` on, and returns the position after them.
fn read(
    context: &mut LlamaContext,
    tokens: &[LlamaToken],
    mut position: i32,
) -> Result<i32, Failure> {
    for part in tokens.chunks(MAX_BATCH) {
        let mut batch = LlamaBatch::new(part.len(), 1);
        for (index, &token) in part.iter().enumerate() {
            batch.add(token, position, &[0], index + 1 == part.len())?;
            position += 1;
        }
        context.decode(&mut batch)?;
    }
    Ok(position)
}

fn write(
    model: &LlamaModel,
    context: &mut LlamaContext,
    task: &Task,
    mut position: i32,
) -> Result<(), Failure> {
    let mut candidate = Candidate::new(model, task);
    while !task.cancelled.are_all_set() {
        let known = candidate.tokens.len();
        if candidate.advance(model, task, 0, context.get_logits_ith(-1)) {
            break;
        }
        position = read(context, &candidate.tokens[known..], position)?;
    }
    Ok(())
}
