//! The steps of a change: the files that the request orders changed, then the users of what it alters.

use std::path::{Path, PathBuf};

use regex::regex;
use smidge_code::{Language, Lookup, Mention, is_test_path, lookup, source_paths};
use smidge_protocol::{Location, Problem};

use crate::Guide;
use crate::phrases::renames;
use crate::piece::Piece;
use crate::target::{paths_in, words};

pub(crate) enum Step {
    /// A file that the request is about, with its likeliest units.
    Asked(Vec<Piece>),
    /// A line that uses what the request alters. Earlier steps may move it, so it goes by its text.
    Use { place: Location, text: String },
}

impl Step {
    pub(crate) fn location(&self) -> Location {
        match self {
            Self::Asked(pieces) => pieces[0].location(),
            Self::Use { place, .. } => place.clone(),
        }
    }
}

impl Guide<'_> {
    /// The places that a change would take in, in order. It changes nothing and runs no command.
    /// The compiler's errors may lead to more places once the work is under way.
    pub async fn plan_change(&self, task: &str) -> Result<Vec<Location>, Problem> {
        Ok(self.route(task).await?.iter().map(Step::location).collect())
    }

    pub(crate) async fn route(&self, task: &str) -> Result<Vec<Step>, Problem> {
        let (toolkit, request) = (self.workbench.toolkit(), self.workbench.request());
        if let Some(file) = file_as_object(request).filter(|file| self.is_binary(file)) {
            return Err(Problem::task(
                format!("{file} is not text, and guided mode edits only text"),
                "give a command for it, as in: Run `COMMAND`",
            ));
        }
        let new = match self.new_file(task).await {
            // What is missing from the root may be a file in a folder, given by its name alone.
            Err(_) if !self.ordered_files(request, None).await?.is_empty() => None,
            new => new?,
        };
        let mut files = self.ordered_files(request, new.as_deref()).await?;
        let found = if new.is_some() && files.is_empty() {
            Vec::new()
        } else {
            toolkit.find(&self.context.query(task), 50).await?
        };
        let altered = self.altered(request).await;

        let defined = altered.iter().map(|name| name.definitions[0].path.clone());
        let is_aside = |path| is_test_path(path) && !request.to_lowercase().contains("test");
        let first = (new.or_else(|| files.first().cloned()))
            .or_else(|| self.files_named_in(task).into_iter().next())
            .or_else(|| defined.clone().next())
            .or_else(|| {
                self.files_named_in(&self.context.earlier.as_ref()?.reply).into_iter().next()
            })
            .or_else(|| Some(found.iter().min_by_key(|it| is_aside(&it.path))?.path.clone()));
        files.splice(0..0, first);
        files.extend(defined);

        let mut steps = Vec::new();
        for (at, path) in files.iter().enumerate() {
            if !files[..at].contains(path) && !self.workbench.hides(path) {
                let pieces = self.targets(task, path, &found).await?;
                if pieces.is_empty() {
                    return Ok(Vec::new());
                }
                steps.push(Step::Asked(pieces));
            }
        }
        for name in &altered {
            self.add_users(name, &mut steps);
        }
        Ok(steps)
    }

    /// What the request renames, or wants changed together with its callers, if the name is defined
    /// only once: uses go by name, and those of a namesake must be left alone.
    async fn altered(&self, request: &str) -> Vec<Lookup> {
        let mut names: Vec<_> = renames(request).iter().map(|(old, _)| old.to_string()).collect();
        let is_rename = !names.is_empty();
        let users =
            regex!(r"(?i)\b(callers?|call.?sites?|its (calls|uses|users)|usages|everywhere)\b");
        if !is_rename && users.is_match(request) {
            let is_marked = |word: &&str| {
                word.contains('_')
                    || word.contains(char::is_lowercase)
                        && word.chars().skip(1).any(char::is_uppercase)
                    || ["`", "("].iter().any(|mark| request.contains(&format!("{word}{mark}")))
            };
            names.extend(words(request).filter(is_marked).take(8).map(String::from));
        }
        let look = move |workspace: &_| {
            let found = names.iter().map(|name| lookup(workspace, name));
            let found = found.filter(|name| name.definitions.len() == 1);
            found.take(if is_rename { usize::MAX } else { 1 }).collect()
        };
        self.workbench.toolkit().blocking(look).await
    }

    fn add_users(&self, name: &Lookup, steps: &mut Vec<Step>) {
        let (definition, is_rename) =
            (&name.definitions[0], !renames(self.workbench.request()).is_empty());
        for uses in name.references.chunk_by(|a, b| a.path == b.path) {
            let path = &uses[0].path;
            // Elsewhere it may be a local variable of the same name.
            let is_linked =
                *path == definition.path || uses.iter().any(|it| it.is_call || it.within.is_none());
            let comment = |path| Language::of(path).map(|language| language.line_comment);
            if !is_linked
                || self.workbench.hides(path)
                || comment(path) != comment(&definition.path)
            {
                continue;
            }
            let Ok(source) = self.workbench.workspace().read(path) else { continue };
            for mention in uses.iter().filter(|it| is_rename || it.is_call) {
                add_use(mention, &source, steps);
            }
        }
        for mention in
            name.in_strings.iter().filter(|it| is_rename && !self.workbench.hides(&it.path))
        {
            if let Ok(source) = self.workbench.workspace().read(&mention.path) {
                add_use(mention, &source, steps);
            }
        }
    }

    /// The files that `request` orders changed, as against those that it only speaks of.
    async fn ordered_files(
        &self,
        request: &str,
        new: Option<&Path>,
    ) -> Result<Vec<PathBuf>, Problem> {
        let workspace = self.workbench.workspace();
        let mut files = Vec::new();
        let is_path = |word: &str| {
            Language::of(Path::new(word)).is_some()
                || workspace.root().join(word).is_file() && !self.is_binary(word)
        };
        for word in ordered_paths(request, new, is_path) {
            let is_source = Language::of(Path::new(word)).is_some();
            match workspace.resolve(word) {
                Ok(path) if workspace.root().join(&path).is_file() => files.push(path),
                Ok(path) if orders_created(request, word) => files.push(path),
                Ok(name) if is_source => {
                    let mut paths = self.workbench.toolkit().blocking(source_paths).await;
                    paths.retain(|path| path.ends_with(&name));
                    files.extend(paths.pop().filter(|_| paths.is_empty()));
                }
                Err(error) if is_source && workspace.root().join(word).is_file() => {
                    return Err(Problem::task(
                        error,
                        "name a folder that holds all of the files with -C",
                    ));
                }
                _ => {}
            }
        }
        Ok(files)
    }
}

fn add_use(mention: &Mention, source: &[u8], steps: &mut Vec<Step>) {
    let place = Piece::around(&mention.path, source.to_owned(), mention.line)[0].location();
    if steps.iter().all(|step| step.location() != place) {
        steps.push(Step::Use { place, text: mention.text.clone() });
    }
}

/// The first path of each clause that gives an order, and the paths that are listed with it. The
/// clause that asks for the `new` file orders nothing else.
fn ordered_paths<'r>(
    request: &'r str,
    new: Option<&Path>,
    is_path: impl Fn(&str) -> bool,
) -> Vec<&'r str> {
    let (mut paths, mut in_list) = (Vec::new(), false);
    for clause in regex!(r"(?i)[.,;:]\s|\n|\s(and|then)\s").split(request) {
        let named: Vec<_> = paths_in(clause).filter(|word| is_path(word)).collect();
        let before = |path: &str| &clause[..clause.find(path).unwrap_or_default()];
        let is_listed = in_list
            && named.len() == 1
            && clause.split_whitespace().count() <= 2
            && words(before(named[0])).all(|word| word == "and");
        let moves = words(clause).next().is_some_and(|verb| verb.eq_ignore_ascii_case("move"));
        let is_order = !is_no_order(clause);
        let creates = new.is_some_and(|new| named.iter().any(|path| new.ends_with(path)));
        let count = paths.len();
        if is_listed || moves {
            paths.extend(&named);
        } else if is_order && !creates && !describes_new_code(clause, &named) {
            paths.extend(named.iter().find(|path| !introduces_example(before(path))));
        }
        in_list = paths.len() > count && paths.last() == named.last();
    }
    paths
}

/// Whether a clause states, forbids or points at something. Any other begins with a verb that orders.
fn is_no_order(clause: &str) -> bool {
    let wording = regex!(
        r"(?xi) ^\W*((and|then|also)\s+)*
            ( the|an?|it|this|these|there|i|we|my|our|which|where|when|if|because|since|but|so|as|like|unlike
            | see|look|read|check|compare|run|keep|leave|do|don't|never|no|not|without|at|\S+\.\w+\W*|\w+(ed|ing) )(\s|$)
            | \.\w+`?\s+(is|are|was|has|does|calls|uses|needs|shows|fails|imports|defines|stays|alone|unchanged)\b"
    );
    wording.is_match(clause)
}

/// Whether the file that follows `text` is only an example or a source.
fn introduces_example(text: &str) -> bool {
    let wording = regex!(
        r"(?i)\b(like|as|see|per|for|from|using|based on|according to|similar to|not|without)\s+(in\s+|the\s+)?\W*$"
    );
    wording.is_match(text)
}

fn orders_created(request: &str, path: &str) -> bool {
    let order = regex!(r"(?i)\b(?:create|new (?:file|module))\s+`?([\w./-]+)");
    order.captures_iter(request).any(|found| found[1].trim_end_matches('.') == path)
}

/// The file, if `request` is an order about that itself, and not about the code that uses it.
fn file_as_object(request: &str) -> Option<&str> {
    let order = regex!(
        r"(?i)^\W*(?:please\s+)?(?:delete|remove|rename|move|convert|optimi[sz]e)\s+`?([\w./-]*\w)`?(?:\s+to\s+\S+)?\W*$"
    );
    Some(order.captures(request)?.get(1)?.as_str())
}

/// In "write a script that reads a.py", the file belongs to what the new code does.
fn describes_new_code(clause: &str, named: &[&str]) -> bool {
    let start = named.first().and_then(|path| clause.split(path).next()).unwrap_or_default();
    words(start).any(|word| ["that", "which", "script"].contains(&word))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_files_that_are_ordered_changed_become_steps() {
        let cases: [(&str, &[&str]); 11] = [
            ("Add n to a.ts, and multiply by it in b.ts, since c.ts needs that", &["a.ts", "b.ts"]),
            ("Look at a.py; main in b.py calls it. Fix c.py and leave d.py", &["c.py"]),
            ("Write new.py to wrap a.py, and call Cart.total in b.py", &["b.py"]),
            ("Add an id to a.ts, fill it in b.ts and show it in c.ts.", &["a.ts", "b.ts", "c.ts"]),
            ("Add types to a.py, b.py, and c.py", &["a.py", "b.py", "c.py"]),
            ("Do this:\n- In a.rs, add x\n- update `src/b.rs`", &["a.rs", "src/b.rs"]),
            ("Add a flag to cli.py like in old.py and new.py", &["cli.py"]),
            ("Change a.py. Do not edit b.py; c.py calls it.", &["a.py"]),
            ("Write a script that counts the lines in a.py and b.py", &[]),
            ("Move parse from a.py to b.py", &["a.py", "b.py"]),
            ("Use the helper from util.py in main.py", &["main.py"]),
        ];
        for (request, paths) in cases {
            let is_path = |word: &str| word.len() - word.rfind('.').unwrap() == 3;
            let new = request.starts_with("Write").then_some("new.py".as_ref());
            assert_eq!(super::ordered_paths(request, new, is_path), paths, "{request}");
        }
    }
}
