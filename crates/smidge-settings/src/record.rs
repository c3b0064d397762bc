//! What the user has decided about one folder. It is kept in their home, where no clone can put it.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use smidge_protocol::Problem;
use smidge_workspace::hex_digest;

use crate::home::{create_private, draft};
use crate::layer::{Entry, Layer, Setting};
use crate::{Home, Origin, Rule};

const VERSION: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Record {
    version: u32,
    /// For whoever reads the file, whose name is a digest.
    folder: String,
    /// The digest of the settings that the user trusted.
    pub(crate) trusted: Option<String>,
    pub(crate) sandbox_allow: Vec<String>,
    pub(crate) rules: Vec<Rule>,
}

#[derive(Clone)]
pub(crate) struct RecordFile {
    path: PathBuf,
    folder: PathBuf,
}

impl RecordFile {
    pub(crate) fn of(home: &Home, folder: &Path) -> Self {
        let name = &hex_digest(folder.as_os_str().as_encoded_bytes())[..32];
        let path = home.data.join("approvals").join(name).with_extension("toml");
        Self { path, folder: folder.to_owned() }
    }

    pub(crate) fn origin(&self) -> Origin {
        Origin::Remembered(self.path.clone())
    }

    pub(crate) fn read(&self) -> Result<Record, Problem> {
        let unreadable = |why: &str| {
            let cause = format!("cannot read {}: {why}", self.path.display());
            Problem::usage(cause, "correct it, or delete it to be asked about this folder again")
        };
        let text = match fs::read_to_string(&self.path) {
            Ok(text) => text,
            // A home that cannot be entered holds no approvals, and smidge works without one.
            Err(error) if error.kind() == ErrorKind::NotFound || !self.path.exists() => {
                return Ok(Record::default());
            }
            Err(error) => return Err(unreadable(&error.to_string())),
        };
        let table: toml::Table = toml::from_str(&text).map_err(|e| unreadable(e.message()))?;
        if table.get("version").and_then(toml::Value::as_integer) > Some(VERSION.into()) {
            let cause = format!("{} was written by a newer smidge", self.path.display());
            return Err(Problem::usage(cause, "upgrade smidge, or delete that file"));
        }
        table.try_into().map_err(|error: toml::de::Error| unreadable(error.message()))
    }

    /// The remembered approvals.
    pub(crate) fn layer(&self) -> Result<Layer, Problem> {
        let Record { sandbox_allow, rules, .. } = self.read()?;
        let grants = sandbox_allow.into_iter().map(Setting::Grant);
        let settings = grants.chain(rules.into_iter().map(Setting::Rule));
        Ok(settings.map(|setting| Entry { setting, origin: self.origin() }).collect())
    }

    /// Reads, changes and replaces the record under a lock, so that no other process's change is
    /// lost and readers need no lock.
    pub(crate) fn update(&self, change: impl FnOnce(&mut Record)) -> Result<(), Problem> {
        let unsaved = |error: io::Error| {
            let cause = format!("cannot save {}: {error}", self.path.display());
            Problem::task(cause, "make that folder writable, or set SMIDGE_HOME to one that is")
        };
        let records = self.path.with_file_name("");
        let lock = create_private(&records).and_then(|()| File::open(&records)).map_err(unsaved)?;
        lock.lock().map_err(unsaved)?;

        let folder = self.folder.display().to_string();
        let mut record = Record { version: VERSION, folder, ..self.read()? };
        change(&mut record);
        toml::to_string(&record)
            .map_err(|error| io::Error::new(ErrorKind::InvalidData, error))
            .and_then(|text| Ok(draft(&records, &text)?.persist(&self.path)?))
            .map(drop)
            .map_err(unsaved)
    }
}
