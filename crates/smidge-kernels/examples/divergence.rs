//! How far a quantised model's logits are from the 16-bit model's, with and without our kernels.
//!
//!     divergence 16-BIT.gguf QUANTISED.gguf TEXT...
//!
//! The first 512 tokens of each text count.

use std::error::Error;
use std::path::Path;

use llama_cpp_2::context::params::LlamaContextParams;
use llama_cpp_2::llama_backend::LlamaBackend;
use llama_cpp_2::llama_batch::LlamaBatch;
use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::token::LlamaToken;
use smidge_kernels::{Instructions, Weights, load_as_it_is};

const TOKENS: usize = 512;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, exact, quantised, texts @ ..] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: divergence 16-BIT.gguf QUANTISED.gguf TEXT...".into());
    };
    let mut backend = LlamaBackend::init()?;
    backend.void_logs();
    let stock =
        |path| LlamaModel::load_from_file(&backend, path, &Default::default()).map(Weights::stock);
    let exact = stock(exact)?;
    let tokenise = |path| Ok(exact.model().vocab().tokenize(&std::fs::read(path)?, false, false));
    let texts: Vec<_> = texts.iter().map(tokenise).collect::<std::io::Result<_>>()?;
    let expected = read(&backend, exact, &texts, 256)?;

    let mut runs = vec![("llama.cpp", stock(quantised)?, 256)];
    for instructions in Instructions::available().into_iter().take(1) {
        let model = load_as_it_is(&backend, Path::new(quantised)).ok_or("cannot load the model")?;
        let weights = Weights::patched(model, Some(instructions));
        runs.extend([16, 256].map(|batch| (instructions.name(), weights, batch)));
    }
    for (name, weights, batch) in runs {
        let found = read(&backend, weights, &texts, batch)?;
        let terms = expected.iter().zip(found).map(|(p, q)| f64::from(p.exp() * (p - q)));
        let positions = expected.len() / exact.model().n_vocab() as usize;
        println!("{name}, {batch} tokens at a time: {:.5}", terms.sum::<f64>() / positions as f64);
    }
    Ok(())
}

/// The logarithm of each token's chance, at each position.
fn read(
    backend: &LlamaBackend,
    weights: Weights,
    texts: &[Vec<LlamaToken>],
    batch: usize,
) -> Result<Vec<f32>, Box<dyn Error>> {
    let threads = std::thread::available_parallelism()?.get() as i32;
    let parameters = LlamaContextParams::default().with_n_threads_batch(threads);
    let (mut context, mut all) = (weights.new_context(backend, parameters)?.0, Vec::new());
    for text in texts {
        context.clear_kv_cache();
        let numbered: Vec<_> = text.iter().zip(0..).take(TOKENS).collect();
        for tokens in numbered.chunks(batch) {
            let mut batch = LlamaBatch::new(batch, 1);
            tokens.iter().try_for_each(|&(token, at)| batch.add(*token, at, &[0], true))?;
            context.decode(&mut batch)?;
            for logits in (0..tokens.len()).map(|at| context.get_logits_ith(at as i32)) {
                let total = logits.iter().map(|&it| f64::from(it).exp()).sum::<f64>().ln() as f32;
                all.extend(logits.iter().map(|logit| logit - total));
            }
        }
    }
    Ok(all)
}
