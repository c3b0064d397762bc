//! What a build without llama.cpp says of the models that smidge would run itself.

use std::process::ExitCode;
use std::sync::Arc;

use smidge_model::Model;
use smidge_protocol::{Events, Problem, Role};
use smidge_settings::{Home, Settings};

use crate::commands::models::Offer;

fn absent() -> Problem {
    Problem::model(
        "this build of smidge cannot run models itself",
        "use --model PROVIDER:NAME, or build with the `embedded` feature",
    )
}

pub(crate) fn work(_: &str) -> ExitCode {
    absent().exit_status().into()
}

pub(crate) async fn open(
    _: &str,
    _: Role,
    _: &Home,
    _: &Settings,
    _: &Events,
) -> Result<Arc<dyn Model>, Problem> {
    Err(absent())
}

pub(crate) fn download(_: &str, _: &Home) -> Option<smidge_chat::Download> {
    None
}

pub(crate) fn offers(_: &Home) -> Vec<Offer> {
    Vec::new()
}

pub(crate) async fn pull(_: &str, _: &Home, _: &Events) -> Result<String, Problem> {
    Err(absent())
}

pub(crate) fn remove(_: &str, _: &Home) -> Result<String, Problem> {
    Err(absent())
}

pub(crate) async fn stop(_: &Home) -> Result<usize, Problem> {
    Ok(0)
}

pub(crate) fn examine_build(_: &Settings, facts: &mut Vec<(&str, String)>, _: &mut Vec<Problem>) {
    facts.push(("inference", absent().cause));
}

pub(crate) fn examine_model(_: &str, _: &Home, _: &Settings) -> Result<[String; 3], Problem> {
    Err(absent())
}

pub(crate) async fn measure_speed(
    _: &str,
    _: usize,
    _: &Home,
    _: &Settings,
    _: &Events,
) -> Result<(serde_json::Value, Vec<Vec<String>>), Problem> {
    Err(absent())
}
