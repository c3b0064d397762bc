//! `smidge bench speed`.

use serde_json::{Value, json};
use smidge_llama::{Limits, Rates, machine};
use smidge_model::Model;
use smidge_protocol::{Events, Problem, Role};
use smidge_settings::{Home, Settings};

const LEAST_WINDOW: usize = 600;

/// The figures as data, and as the rows of a table.
pub(crate) async fn measure_speed(
    name: &str,
    width: usize,
    home: &Home,
    settings: &Settings,
    events: &Events,
) -> Result<(Value, Vec<Vec<String>>), Problem> {
    let embedded = super::start(name, Role::Main, home, settings, events).await?;
    if embedded.capabilities().window < LEAST_WINDOW {
        return Err(Problem::usage(
            "the model's window is too small to measure it",
            format!("use --context {LEAST_WINDOW} or more"),
        ));
    }
    let Rates { prompt, generation, candidates } = embedded.measure_speed(width).await?;
    let (threads, instructions) =
        (settings.threads.unwrap_or_else(machine::threads), machine::kernel_instructions());
    let limits = instructions.and_then(|instructions| Limits::measure(instructions, threads).ok());
    let model_bytes = super::find(name, home)?.map(|model| model.bytes());
    let data = json!({
        "model": embedded.capabilities().name,
        "kernels": smidge_llama::wants_kernels(),
        "prompt": prompt,
        "generation": generation,
        "candidates": candidates,
        "width": width,
        "threads": threads,
        "parameters": embedded.parameters(),
        "model_bytes": model_bytes,
        "limits": limits.map(|it| json!({
            "instructions": instructions.map(|it| it.name()),
            "int8_products": it.products_a_second,
            "memory_bytes": it.bytes_a_second,
        })),
    });

    let rates = [
        ("prompt".into(), prompt),
        ("generation".into(), generation),
        (format!("candidates ({width})"), candidates),
    ];
    let mut rows =
        Vec::from(rates.map(|(what, rate)| vec![what, format!("{rate:.1} tokens a second")]));
    let without = if smidge_llama::wants_kernels() { "" } else { ", without smidge's kernels" };
    rows.insert(0, vec!["model".into(), format!("{}{without}", embedded.capabilities().name)]);
    if let Some((limits, instructions)) = limits.zip(instructions) {
        let (products, set) = (limits.products_a_second / 1e9, instructions.name());
        rows.push(vec![
            "int8 limit".into(),
            format!("{products:.0} billion products a second, with {set} on {threads} threads"),
        ]);
        rows.push(vec![
            "memory limit".into(),
            format!("{:.1} GB a second", limits.bytes_a_second / 1e9),
        ]);
    }
    Ok((data, rows))
}
