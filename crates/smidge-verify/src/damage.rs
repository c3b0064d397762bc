//! What changes have broken that no test need show.

use std::collections::HashSet;

use smidge_code::{Kind, Language, Symbol, check_edit, is_hand_written, is_test_path};
use smidge_workspace::{Change, Workspace};

/// More changed files than this come from a generator or a checkout.
const MAX_FILES: usize = 200;

/// The changed source files that still exist, with their old and new content.
fn edits(changes: &[Change]) -> impl Iterator<Item = (&Change, &'static Language, [&[u8]; 2])> {
    let edits = changes.iter().filter_map(|change| {
        let after = change.after.as_deref().filter(|after| is_hand_written(&change.path, after))?;
        let before = change.before.as_deref().unwrap_or_default();
        Some((change, Language::of(&change.path)?, [before, after]))
    });
    edits.take(MAX_FILES)
}

/// A line for each file that no longer parses. A new file among the tests may be meant not to.
pub fn syntax_errors(workspace: &Workspace, changes: &[Change]) -> Vec<String> {
    let edits = edits(changes).filter(|(it, ..)| it.before.is_some() || !is_test_path(&it.path));
    let errors = edits.filter_map(|(change, language, [before, after])| {
        language.syntax_error(after)?;
        let error = check_edit(workspace, &change.path, before, after).err()?;
        error
            .is_confirmed
            .then(|| format!("{}:{}: {}", change.path.display(), error.line, error.reason))
    });
    errors.collect()
}

/// The public functions and classes that are gone, that `request` does not name, and that have neither
/// moved nor been replaced by as many others.
pub fn dropped_definitions(changes: &[Change], request: &str) -> Vec<String> {
    let (mut old, mut new) = (Vec::new(), HashSet::new());
    for (_, language, [before, after]) in edits(changes).filter(|(it, ..)| !is_test_path(&it.path))
    {
        let is_definition = |it: &Symbol| it.kind != Kind::Constant && !it.is_test;
        let names = |source| language.symbols(source).into_iter().filter(is_definition);
        old.extend(names(before));
        new.extend(names(after).map(|it| it.short_name().to_owned()));
    }
    let known: HashSet<_> = old.iter().map(Symbol::short_name).collect();
    let gained = new.iter().filter(|name| !known.contains(name.as_str())).count();
    let said: HashSet<_> = request.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
    let is_nested = |inner: &Symbol| {
        let owner = inner.name.rsplit_once('.').map(|(owner, _)| owner);
        old.iter().any(|it| it.kind == Kind::Function && Some(&*it.name) == owner)
    };
    let is_dropped = |it: &&Symbol| {
        !new.contains(it.short_name())
            && !it.short_name().starts_with('_')
            && !it.name.split('.').any(|part| said.contains(part))
            && !is_nested(it)
    };
    let dropped: Vec<_> = old.iter().filter(is_dropped).map(|it| it.name.clone()).collect();
    if dropped.len() > gained { dropped } else { Vec::new() }
}
