//! A worker for an embedding model, which keeps no cache and generates nothing.

use std::num::NonZeroU32;
use std::sync::mpsc::{Receiver, Sender};
use std::time::Duration;

use llama_cpp_2::context::LlamaContext;
use llama_cpp_2::context::params::{LlamaContextParams, LlamaPoolingType};
use llama_cpp_2::llama_batch::LlamaBatch;
use llama_cpp_2::model::LlamaModel;

use super::Failure;
use crate::backend::backend;
use crate::wire::Report;

/// A text is cut to this length, which is also all that most such models were trained on.
const MAX_TOKENS: u32 = 512;

pub(super) struct Texts {
    pub texts: Vec<String>,
    pub reports: Sender<Report>,
}

pub(super) struct Embedder<'m> {
    model: &'m LlamaModel,
    context: LlamaContext<'m>,
    limit: usize,
}

impl<'m> Embedder<'m> {
    pub(super) fn new(
        model: &'m LlamaModel,
        parameters: LlamaContextParams,
    ) -> Result<Self, Failure> {
        let limit = MAX_TOKENS.min(model.n_ctx_train());
        let architecture = model.meta_val_str("general.architecture")?;
        let pools_itself = model
            .meta_val_str(&format!("{architecture}.pooling_type"))
            .is_ok_and(|kind| kind != "0");
        let parameters = parameters
            .with_embeddings(true)
            .with_pooling_type(if pools_itself {
                LlamaPoolingType::Unspecified
            } else {
                LlamaPoolingType::Mean
            })
            .with_n_ctx(NonZeroU32::new(limit))
            .with_n_batch(limit)
            .with_n_ubatch(limit);
        Ok(Self {
            model,
            context: model.new_context(backend(), parameters)?,
            limit: limit as usize,
        })
    }

    /// Serves requests until none has come for `idle`.
    pub(super) fn serve(
        &mut self,
        requests: &Receiver<Texts>,
        idle: Duration,
    ) -> Result<(), Failure> {
        while let Ok(Texts { texts, reports }) = requests.recv_timeout(idle) {
            for text in texts {
                if reports.send(Report::Vector(self.embed(&text)?)).is_err() {
                    break;
                }
            }
        }
        Ok(())
    }

    fn embed(&mut self, text: &str) -> Result<Vec<f32>, Failure> {
        let mut tokens = self.model.vocab().tokenize(
            if text.is_empty() { "." } else { text }.as_bytes(),
            true,
            false,
        );
        // The last token may be the one that closes a text.
        tokens.drain((self.limit - 1).min(tokens.len() - 1)..tokens.len() - 1);
        let mut batch = LlamaBatch::new(tokens.len(), 1);
        batch.add_sequence(&tokens, 0, true)?;
        self.context.clear_kv_cache();
        self.context.decode(&mut batch)?;
        Ok(self.context.embeddings_seq_ith(0)?.to_vec())
    }
}
