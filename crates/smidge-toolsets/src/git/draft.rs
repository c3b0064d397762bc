//! A commit's content, fixed before anyone is asked about it.
//!
//! It is built in an index and an object folder of its own. The repository learns nothing of a
//! draft that is refused, and nothing that happens later can change one that is approved.

use std::collections::HashSet;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use smidge_tools::{ToolError, Workbench};
use smidge_workspace::Change;
use tempfile::TempDir;

use super::repository::{Git, fields, path};
use super::status::{Entry, Version};
use super::{Result, io_error};

/// More than anyone could be said to have approved.
const MAX_BYTES: u64 = 64 << 20;
const SUBMODULE: &str = "160000";
const ABSENT: &str = "000000";

pub(super) struct Draft {
    /// Uses the draft's index and objects.
    git: Git,
    folder: TempDir,
    base: String,
    pub tree: String,
    pub files: Vec<File>,
    /// Paths of the workspace's, each with the reason.
    pub left_out: Vec<(PathBuf, &'static str)>,
}

pub(super) struct File {
    /// As git knows it. The change has it relative to the workspace.
    pub path: PathBuf,
    pub old: Version,
    pub new: Version,
    pub change: Change,
    pub diff: String,
}

impl Draft {
    /// `base` with the `chosen` files as they are on disk, or else as they are staged.
    pub(super) async fn new(
        real: &Git,
        base: String,
        chosen: Vec<&Entry>,
        only_staged: bool,
        workbench: &Workbench<'_>,
    ) -> Result<Self> {
        let folder = tempfile::tempdir().map_err(io_error)?;
        let objects = borrow_objects(real, folder.path()).await?;
        let git = real.with("GIT_INDEX_FILE", &folder.path().join("index"));
        let git = git.with("GIT_OBJECT_DIRECTORY", &objects);
        let (tree, files, left_out) = Default::default();
        let mut draft = Self { git, folder, base, tree, files, left_out };

        let chosen = draft.screen(chosen, only_staged, workbench).await?;
        let staged = chosen.iter().filter_map(|it| Some((&*it.path, it.staged.as_ref()?)));
        let staged = index_info(staged);
        let from_disk: Vec<_> =
            chosen.into_iter().filter(|it| it.is_unstaged && !only_staged).collect();
        let sizes =
            from_disk.iter().filter_map(|it| real.top.join(&it.path).symlink_metadata().ok());
        if sizes.map(|metadata| metadata.len()).sum::<u64>() > MAX_BYTES {
            return Err(ToolError::new(
                format!("the files hold more than {} MiB", MAX_BYTES >> 20),
                "name fewer paths, or leave this commit to the user",
            ));
        }
        let git = &draft.git;
        git.call("read-tree").arg(&draft.base).bytes().await?;
        // A split index would keep most of itself in the repository.
        git.call("update-index --no-split-index -z --index-info").input(staged).bytes().await?;
        let add = git.call("update-index --no-split-index --add --remove --replace -z --stdin");
        add.input(names(&from_disk)).bytes().await?;

        let (leaking, files) = draft.compare().await?.into_iter().partition::<Vec<_>, _>(|file| {
            let added = file.diff.lines().filter_map(|line| line.strip_prefix('+'));
            let added = added.collect::<Vec<_>>().join("\n");
            workbench.hides(&file.change.path) || workbench.redact(&added) != added
        });
        let restore = index_info(leaking.iter().map(|file| (&*file.path, &file.old)));
        git.call("update-index --no-split-index -z --index-info").input(restore).bytes().await?;
        draft.tree = git.call("write-tree").line().await?;
        draft.left_out.extend(leaking.into_iter().map(|it| (it.change.path, "it gains a secret")));
        Ok(Self { files, ..draft })
    }

    /// Leaves out what must not, or cannot, be read into a commit.
    async fn screen<'e>(
        &mut self,
        mut chosen: Vec<&'e Entry>,
        only_staged: bool,
        workbench: &Workbench<'_>,
    ) -> Result<Vec<&'e Entry>> {
        let git = &self.git;
        let attributes =
            git.call("check-attr -z --stdin filter").input(names(&chosen)).bytes().await?;
        let attributes: Vec<_> = fields(&attributes).collect();
        let filtered: HashSet<_> = (attributes.chunks_exact(3))
            .filter(|found| git.filters().any(|filter| filter.as_bytes() == found[2]))
            .map(|found| path(found[0]))
            .collect();
        chosen.retain(|entry| {
            let local = git.local(&entry.path);
            let reason = match () {
                () if workbench.ticket().is_secret(local) => "it holds secrets",
                () if workbench.hides(local) => "a rule hides it",
                () if entry.path.as_os_str().as_bytes().ends_with(b"/") => "it is a repository",
                () if entry.is_unstaged && !only_staged && filtered.contains(&*entry.path) => {
                    "it needs a git filter, so the user has to stage it"
                }
                () => return true,
            };
            self.left_out.push((local.to_owned(), reason));
            false
        });
        Ok(chosen)
    }

    /// The diffs are smidge's own: a `.gitattributes` can make git's say only that a file differs.
    async fn compare(&self) -> Result<Vec<File>> {
        let call =
            self.git.call("diff-index --cached --raw -z --no-renames --ignore-submodules=none");
        let listing = call.args([&self.base, "--"]).bytes().await?;
        let records: Vec<_> = fields(&listing).collect();
        let pair = |record: &[&[u8]]| {
            let parts: Vec<_> = record[0].strip_prefix(b":")?.split_str(" ").collect();
            let [old_mode, new_mode, old, new, _] = parts[..] else { return None };
            Some((
                path(record[1]).to_owned(),
                Version::new(old_mode, old),
                Version::new(new_mode, new),
            ))
        };
        let pairs: Vec<_> = records.chunks_exact(2).filter_map(pair).collect();
        let blobs = pairs.iter().flat_map(|(_, old, new)| [old, new]);
        let blobs = blobs.filter(|version| ![ABSENT, SUBMODULE].contains(&&*version.mode));
        let ids: String = blobs.map(|version| format!("{}\n", version.id)).collect();
        let batch = self.git.call("cat-file --batch").input(ids).bytes().await?;

        let mut rest = &batch[..];
        let mut content = |version: &Version| match &*version.mode {
            ABSENT => Ok(None),
            SUBMODULE => Ok(Some(format!("Submodule at {}\n", version.id).into_bytes())),
            _ => next_blob(&mut rest).map(|blob| Some(blob.to_vec())).ok_or_else(|| {
                ToolError::new(format!("git lacks the object {}", version.id), "tell the user")
            }),
        };
        let file = |(path, old, new): (PathBuf, Version, Version)| {
            let local = self.git.local(&path).to_owned();
            let change = Change { path: local, before: content(&old)?, after: content(&new)? };
            let modes = [&old, &new].map(|it| u32::from_str_radix(&it.mode, 8).unwrap_or(0));
            Ok(File { diff: change.whole_diff(modes), path, old, new, change })
        };
        pairs.into_iter().map(file).collect()
    }

    /// Copies its new objects into the repository.
    pub(super) async fn store(&self, real: &Git) -> Result<()> {
        let wanted = format!("{}\n^{}^{{tree}}\n", self.tree, self.base);
        let pack =
            self.git.call("pack-objects -q --revs --local --stdout").input(wanted).bytes().await?;
        real.call("unpack-objects -q").input(pack).bytes().await.map(drop)
    }

    pub(super) fn index(&self) -> PathBuf {
        self.folder.path().join("index")
    }
}

/// Makes an object folder in `folder` that also reads the repository's.
async fn borrow_objects(git: &Git, folder: &Path) -> Result<PathBuf> {
    let (real, objects) = (git.own_path("objects").await?, folder.join("objects"));
    fs::create_dir_all(objects.join("info")).map_err(io_error)?;
    fs::write(objects.join("info/alternates"), real.as_os_str().as_bytes()).map_err(io_error)?;
    Ok(objects)
}

/// The input of `update-index -z --index-info`.
pub(super) fn index_info<'a>(entries: impl Iterator<Item = (&'a Path, &'a Version)>) -> Vec<u8> {
    let record = |(path, Version { mode, id }): (&Path, &Version)| {
        [format!("{mode} {id}\t").as_bytes(), path.as_os_str().as_bytes(), b"\0"].concat()
    };
    entries.flat_map(record).collect()
}

pub(super) fn names(entries: &[&Entry]) -> Vec<u8> {
    entries.iter().flat_map(|entry| [entry.path.as_os_str().as_bytes(), b"\0"].concat()).collect()
}

/// Takes one object from the output of `cat-file --batch`.
fn next_blob<'a>(batch: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (header, rest) = batch.split_once_str("\n")?;
    let size = header.rsplit_str(" ").next()?.to_str().ok()?.parse().ok()?;
    let (blob, rest) = rest.split_at_checked(size)?;
    *batch = rest.get(1..)?;
    Some(blob)
}
