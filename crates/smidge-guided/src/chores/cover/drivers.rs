//! Runs attempts at a file, each language in its own way.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use smidge_code::Statement;
use smidge_protocol::Problem;
use smidge_tools::clip_end;
use smidge_workspace::edit;

use super::Covering;
use super::attempts::Attempt;
use super::writing::is_module;
use crate::Guide;

/// After this, a driver starts no more attempts.
pub(super) const DRIVER_TIME: Duration = Duration::from_secs(10);

/// What differs from language to language, beside the [styles](writing) of tests.
pub(crate) struct Driver {
    /// The interpreter's option for a script, and one that runs [`Attempt`]s and prints [`Outcomes`].
    /// Rust has none: its attempts are compiled in.
    script: Option<(&'static str, &'static str)>,
    /// How an example of a method begins, before and after the name of the class.
    pub construction: (&'static str, &'static str),
    pub plain_values: &'static [&'static str],
    /// About as many as it runs in two seconds.
    pub variations: usize,
}

pub(super) static PYTHON: Driver = Driver {
    script: Some(("-c", include_str!("driver.py"))),
    construction: ("subject = ", "("),
    plain_values: &["None", "''", "0", "-1", "1000", "0.5", "[]", "{}"],
    variations: 200,
};
pub(super) static NODE: Driver = Driver {
    script: Some(("-e", include_str!("driver.cjs"))),
    construction: ("const subject = new ", "("),
    plain_values: &["null", "undefined", "''", "0", "-1", "[]", "{}"],
    variations: 40,
};

pub(super) static CARGO: Driver = Driver {
    script: None,
    construction: ("let mut subject = ", "::"),
    plain_values: &["\"\"", "0", "1000", "None", "[]"],
    variations: 60,
};

#[derive(Default, Deserialize)]
pub(super) struct Outcomes {
    pub names: HashMap<String, String>,
    /// `None` for one that crashed, hung or gave what no test can state.
    pub outcomes: Vec<Option<Outcome>>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Outcome {
    pub imports: Vec<String>,
    /// The imports that go into the test itself.
    pub setup: Vec<String>,
    /// The attempt's, within whatever makes its value a literal.
    pub call: String,
    pub value: String,
    pub raises: String,
    pub lines: BTreeSet<usize>,
}

impl Outcome {
    pub(super) fn runs(&self, statement: &Statement) -> bool {
        self.lines.range(statement.head.clone()).next().is_some()
    }

    pub(super) fn agrees_with(&self, other: &Option<Self>) -> bool {
        other.as_ref().is_some_and(|it| (&it.value, &it.raises) == (&self.value, &self.raises))
    }
}

impl Guide<'_> {
    pub(super) async fn drive(
        &self,
        covering: &Covering<'_>,
        attempts: &[Attempt],
    ) -> Result<Outcomes, Problem> {
        let Covering { file, driver, program, test_file, tests, .. } = covering;
        let Some((option, script)) = driver.script else {
            return self.drive_with_cargo(covering, attempts).await;
        };
        let written = self.ticket.workspace().read(test_file).unwrap_or_default();
        let order = json!({
            "path": file.path,
            "tests": test_file,
            "tests_are_module": is_module(test_file, &edit::decode(&written)),
            "seconds": DRIVER_TIME.as_secs(),
            "attempts": attempts,
        });
        let line =
            format!("{program} {option} {} <<'ORDER'\n{order}\nORDER", shell_words::quote(script));
        let run = self
            .ticket
            .tester(&tests.command)
            .with_command(line)
            .try_within(DRIVER_TIME * 4)
            .await?;
        let told = run.output.lines().find_map(|line| line.strip_prefix("smidge-outcomes "));
        match told.and_then(|it| serde_json::from_str(it).ok()) {
            Some(outcomes) => Ok(outcomes),
            // An example may bring the whole driver down, which costs only this round.
            None if !attempts.is_empty() => Ok(Outcomes::default()),
            None => Err(Problem::task(
                format!(
                    "{} cannot be imported: {}",
                    file.path.display(),
                    clip_end(run.output.trim(), 300)
                ),
                "install the project, or give --test the command that sets its path",
            )),
        }
    }
}
