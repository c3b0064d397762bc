//! A comparison as a web page, with a plot of solved against time.

use minijinja::value::Serde;
use minijinja::{Environment, Value};
use serde_json::json;

use crate::{Comparison, Run, Summary};

/// The size of the plot inside its axes.
const WIDTH: f64 = 660.0;
const HEIGHT: f64 = 300.0;
const MOST_STEPS: f64 = 6.0;

pub(crate) fn render(comparison: &Comparison) -> String {
    let runs = comparison.runs();
    let records = || runs.iter().flat_map(|run| &run.records);
    let tasks = runs[0].records.len();
    // A task that ran to the limit ends just after it, which is not worth another step.
    let slowest = |solved_only: bool| {
        let times = records().filter(|record| record.solved || !solved_only);
        times.map(|record| record.seconds).fold(0.0, f64::max)
    };
    let seconds = Axis::up_to(slowest(true).max(slowest(false) * 0.95), WIDTH);
    let solved = Axis::up_to(tasks as f64, HEIGHT);

    let line = |run: &Run| json!({ "name": run.name, "path": steps(run, &seconds, &solved) });
    let task = |index: usize| {
        let cells = runs.iter().map(|run| &run.records[index]).map(|record| {
            let is_wrong = record.is_false_success() || record.withheld == Some(false);
            json!({ "text": record.result_in_words(), "solved": record.solved, "wrong": is_wrong })
        });
        json!({ "id": runs[0].records[index].id, "cells": cells.collect::<Vec<_>>() })
    };
    let variables = json!({
        "caveat": comparison.caveat(),
        "table": Summary::table(&comparison.summaries()),
        "width": WIDTH,
        "height": HEIGHT,
        "seconds": seconds.ticks(),
        "solved": solved.ticks(),
        "lines": runs.iter().map(line).collect::<Vec<_>>(),
        "tasks": (0..tasks).map(task).collect::<Vec<_>>(),
    });
    // The template's name turns escaping on.
    Environment::new()
        .render_named_str("page.html", include_str!("page.html"), Value::from(Serde(&variables)))
        .expect("the template fits its variables")
}

/// An SVG path that rises by one at the time that each solved task took.
fn steps(run: &Run, seconds: &Axis, solved: &Axis) -> String {
    let mut times: Vec<_> =
        run.records.iter().filter(|it| it.solved).map(|it| it.seconds).collect();
    times.sort_by(f64::total_cmp);
    let rises = (1..).zip(times).map(|(count, time)| {
        format!("H{:.1}V{:.1}", seconds.place(time), HEIGHT - solved.place(f64::from(count)))
    });
    format!("M0 {HEIGHT}{}H{WIDTH}", rises.collect::<String>())
}

/// Runs from 0 to a round number, in steps of 1, 2 or 5 times a power of ten.
struct Axis {
    step: f64,
    steps: u8,
    length: f64,
}

impl Axis {
    fn up_to(most: f64, length: f64) -> Self {
        let least_step = (most / MOST_STEPS).max(1.0);
        let power = 10_f64.powf(least_step.log10().floor());
        let round = [1.0, 2.0, 5.0].into_iter().find(|factor| factor * power >= least_step);
        let step = round.unwrap_or(10.0) * power;
        Self { step, steps: (most / step).ceil().max(1.0) as u8, length }
    }

    fn place(&self, value: f64) -> f64 {
        value / self.step / f64::from(self.steps) * self.length
    }

    fn ticks(&self) -> Vec<serde_json::Value> {
        let values = (0..=self.steps).map(|index| f64::from(index) * self.step);
        values.map(|it| json!({ "label": it.to_string(), "at": self.place(it).round() })).collect()
    }
}
