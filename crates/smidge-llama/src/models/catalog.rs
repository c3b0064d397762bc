//! The models that smidge knows by name.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::Sampling;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    pub name: String,
    pub repo: String,
    pub(super) file: Option<String>,
    pub(super) quantisation: Option<String>,
    /// The size of the download.
    pub gigabytes: f64,
    /// The free gigabytes that running it needs.
    pub memory: f64,
    pub cores: usize,
    #[serde(default)]
    pub(super) sampling: Sampling,
    #[serde(default)]
    pub(super) standing: Preference,
    #[serde(default)]
    pub(super) earlier: Vec<Release>,
}

/// What an entry's name once stood for. It serves while it is on disk, and is never downloaded.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Release {
    pub repo: String,
    pub file: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Preference {
    #[default]
    Recommended,
    LastResort,
    /// It sees, but is no use for code.
    ImagesOnly,
    TestsOnly,
}

impl Entry {
    /// The catalog, best first.
    pub fn all() -> &'static [Self] {
        #[derive(Deserialize)]
        struct Catalog {
            model: Vec<Entry>,
        }
        static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
            toml::from_str(include_str!("catalog.toml")).expect("the catalog is valid")
        });
        &CATALOG.model
    }

    /// What `auto` would download on such a machine, best first.
    pub fn suited_to(free_memory: u64, cores: usize) -> impl Iterator<Item = &'static Self> {
        Self::automatic().filter(move |entry| entry.fits(free_memory) && entry.cores <= cores)
    }

    pub(super) fn automatic() -> impl DoubleEndedIterator<Item = &'static Self> {
        Self::all().iter().filter(|entry| {
            matches!(entry.standing, Preference::Recommended | Preference::LastResort)
        })
    }

    pub(super) fn has_file(&self, name: &str) -> bool {
        self.file.as_deref() == Some(name) || self.earlier.iter().any(|it| it.file == name)
    }

    pub(super) fn fits(&self, memory: u64) -> bool {
        self.memory * 1e9 <= memory as f64
    }
}

#[cfg(test)]
mod tests {
    use super::Entry;

    #[test]
    fn memory_and_cores_decide_and_the_last_resort_comes_last() {
        let names = |gigabytes: u64, cores| -> Vec<_> {
            Entry::suited_to(gigabytes * 1_000_000_000, cores)
                .map(|entry| entry.name.as_str())
                .collect()
        };
        assert_eq!(names(60, 16)[0], "ornith-35b");
        assert_eq!(names(12, 8)[0], "ornith-9b");
        let on_two_cores = ["qwen3.5-4b", "spark-4b", "minicpm5-2b", "smollm3-3b", "smollm2-1.7b"];
        assert_eq!(names(60, 2), on_two_cores);
        assert_eq!(names(2, 8), ["smollm2-1.7b"]);
        assert!(names(1, 8).is_empty());
    }
}
