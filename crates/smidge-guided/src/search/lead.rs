//! Code that the search works on: the original, or a candidate that failed.

use std::path::PathBuf;
use std::sync::Arc;

use smidge_verify::TestRun;
use smidge_workspace::Change;

use crate::{Guide, PROMPTS};

pub(super) const FAILURE_BYTES: usize = 400;
const TEST_BYTES: usize = 800;

#[derive(Default)]
pub(super) struct Lead {
    pub changes: Vec<Change>,
    pub failure: String,
    /// The source of the test that the failure is of.
    pub test: Option<String>,
    /// The files and lines that its failures passed through.
    pub stack: Vec<(PathBuf, usize)>,
}

impl Lead {
    pub(super) fn new(guide: &Guide, changes: Vec<Change>, run: &TestRun) -> Arc<Self> {
        let files = guide.ticket.workspace().supposing(&changes);
        let failure = match run.finished() {
            true => run.report.excerpt(&files, FAILURE_BYTES),
            false => PROMPTS.fill("hang", &[]),
        };
        let stack =
            run.report.frames.iter().map(|frame| (frame.path.clone(), frame.line)).collect();
        Arc::new(Self {
            changes,
            failure,
            test: run
                .report
                .failing_test(&files, TEST_BYTES, |path, code| guide.may_cut_up(path, code)),
            stack,
        })
    }
}
