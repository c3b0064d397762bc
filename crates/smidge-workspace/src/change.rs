use std::collections::BTreeMap;
use std::path::PathBuf;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};
use similar::{TextDiff, TextMerge};

/// For each new file that is an old one under another name, the old name. It keeps its permissions.
pub type Moves = BTreeMap<PathBuf, PathBuf>;

/// One file's bytes before and after. `None` means that there is no such file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    /// Relative to the workspace's root, with symlinks resolved.
    pub path: PathBuf,
    pub before: Option<Vec<u8>>,
    pub after: Option<Vec<u8>>,
}

impl Change {
    pub fn reversed(&self) -> Self {
        Self { path: self.path.clone(), before: self.after.clone(), after: self.before.clone() }
    }

    /// The same change to a file that holds `current` by now. `None` if the two meet.
    pub fn merged_with(&self, current: Option<Vec<u8>>) -> Option<Self> {
        let after = match (&self.before, &self.after, &current) {
            _ if current == self.before || current == self.after => self.after.clone(),
            (Some(base), Some(ours), Some(theirs)) => {
                let (merge, mut merged) =
                    (TextMerge::from_lines(&base[..], &ours[..], &theirs[..]), Vec::new());
                merge.to_writer(&mut merged).ok().filter(|()| !merge.is_conflicted())?;
                Some(merged)
            }
            _ => return None,
        };
        Some(Self { path: self.path.clone(), before: current, after })
    }

    /// The text before and after. A missing file has none.
    pub fn texts(&self) -> [String; 2] {
        [&self.before, &self.after]
            .map(|it| crate::edit::decode(it.as_deref().unwrap_or_default()).into())
    }

    /// The change as a unified diff.
    pub fn diff(&self) -> String {
        let labels = self.labels();
        let [before, after] =
            [&self.before, &self.after].map(|side| side.as_deref().unwrap_or_default());
        if before.contains(&0) || after.contains(&0) {
            return format!("Binary files {} and {} differ\n", labels.0, labels.1);
        }
        let (before, after) = (before.to_str_lossy(), after.to_str_lossy());
        let diff = TextDiff::configure()
            .timeout(std::time::Duration::from_secs(1))
            .diff_lines(&*before, &*after);
        diff.unified_diff().header(&labels.0, &labels.1).to_string()
    }

    /// For a person: it has a header also where there are no lines, and tells of the file's `modes`,
    /// which are git's, with 0 for none.
    pub fn whole_diff(&self, [old, new]: [u32; 2]) -> String {
        let ((from, to), diff) = (self.labels(), self.diff());
        let header = format!("--- {from}\n+++ {to}\n");
        let is_plain = |mode| [0, crate::patch::PLAIN].contains(&mode);
        let remark = match () {
            () if old != new && !(is_plain(old) && is_plain(new)) => {
                format!("mode {old:06o} to {new:06o}\n")
            }
            () if diff.is_empty() => "an empty file\n".into(),
            () => String::new(),
        };
        [&header, &remark, diff.strip_prefix(&header).unwrap_or(&diff)].concat()
    }

    fn labels(&self) -> (String, String) {
        let label = |side: &str, bytes: &Option<Vec<u8>>| match bytes {
            Some(_) => format!("{side}/{}", self.path.display()),
            None => "/dev/null".to_owned(),
        };
        (label("a", &self.before), label("b", &self.after))
    }
}
