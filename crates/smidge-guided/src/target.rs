//! Where a change belongs, when no failing test says.

use std::path::{Path, PathBuf};

use smidge_code::index::Found;
use smidge_code::{Kind, Language, Symbol, is_test_path};
use smidge_model::Request;
use smidge_protocol::{Image, Problem};
use smidge_tools::problem;
use smidge_workspace::edit;

use crate::passage::{best_paragraph, phrase_line, quoted_line};

use crate::piece::{Piece, SMALL_FILE_BYTES, WIDE_BYTES};
use crate::unit::Unit;
use crate::words::{paths_in, words};
use crate::{Guide, PROMPTS, Shape};

const MAX_CHOICES: usize = 12;

impl Guide<'_> {
    /// The units of a file in which to try the change, likeliest first. A new file is an empty unit.
    pub(crate) async fn targets(
        &self,
        task: &str,
        path: &Path,
        found: &[Found],
    ) -> Result<Vec<Piece>, Problem> {
        let Some(source) = self.ticket.workspace().read_if_present(path).map_err(problem)? else {
            return Ok(vec![Piece::whole(Unit::new(path, Vec::new(), None))]);
        };
        let file = Unit::new(path, source, None);
        if file.source.len() <= SMALL_FILE_BYTES {
            return Ok(vec![Piece::whole(file)]);
        }
        let shape = &self.context.shape;
        if let Some(name) = shape.new_function()
            && let Some(addition) = Piece::new_function(name, self.ticket.request(), &file)
        {
            let whole = (file.source.len() <= WIDE_BYTES).then(|| Piece::whole(file));
            return Ok([addition].into_iter().chain(whole).collect());
        }
        let mut symbols = self.likely_symbols(task, &file, found);
        let is_named = symbols.iter().any(|symbol| is_named_in(task, symbol));
        let is_quoted = phrase_line(task, &edit::decode(&file.source)).is_some();
        let mut pieces = if is_named && !is_quoted { Vec::new() } else { passages(task, &file) };
        if symbols.is_empty() {
            pieces.push(Piece::whole(file.clone()));
        }
        pieces.retain(|piece| piece.shown.range().len() <= self.largest_unit());
        if !pieces.is_empty() || symbols.is_empty() {
            return Ok(pieces);
        }

        let outline: Vec<_> = symbols.iter().map(|symbol| symbol.signature(&file.source)).collect();
        let question = PROMPTS.fill(
            "where",
            &[("task", task), ("path", &file.name()), ("outline", &outline.join("\n"))],
        );
        let names: Vec<_> = symbols.iter().map(|symbol| symbol.name.clone()).collect();
        let chosen = self.choose(&question, &names).await?;
        symbols[..=chosen].rotate_right(1);
        Ok(symbols
            .into_iter()
            .map(|symbol| Piece::definition(&file, symbol, &shape.renames()))
            .collect())
    }

    /// The definitions of `file` that the strongest evidence in the task points to.
    fn likely_symbols(&self, task: &str, file: &Unit, found: &[Found]) -> Vec<Symbol> {
        let mut symbols =
            file.language.map(|language| language.symbols(&file.source)).unwrap_or_default();
        // Of a long class, only some part is to change.
        let room = |kind| if kind == Kind::Class { WIDE_BYTES } else { usize::MAX };
        symbols.retain(|it| it.range.len() <= room(it.kind).min(self.largest_unit()));
        if !is_test_path(&file.path) && !task.to_lowercase().contains("tests") {
            symbols.retain(|symbol| !symbol.is_test);
        }
        let is_named = |symbol: &Symbol| is_named_in(task, symbol);
        let is_named_with_class = |symbol: &Symbol| {
            symbol.name.contains('.')
                && symbol.name.split('.').all(|part| words(task).any(|it| it == part))
        };
        let is_function = |symbol: &Symbol| symbol.kind == Kind::Function;
        // A new option belongs where the others are spelled out.
        let has_options = |symbol: &Symbol| {
            let text = &file.source[symbol.range.clone()];
            is_function(symbol)
                && task.contains("--")
                && text.windows(3).any(|three| three == b"\"--" || three == b"'--")
        };
        let is_renamed = |symbol: &Symbol| {
            self.context.shape.renames().iter().any(|(old, _)| *old == symbol.short_name())
        };
        let evidence: [&dyn Fn(&Symbol) -> bool; 5] =
            [&is_renamed, &is_named_with_class, &is_named, &has_options, &is_function];
        let strongest = evidence.into_iter().find(|fits| symbols.iter().any(fits));
        symbols.retain(|symbol| strongest.is_some_and(|fits| fits(symbol)));

        let rank = |name: &str| {
            found.iter().position(|place| place.path == file.path && place.symbol == name)
        };
        symbols.sort_by_key(|symbol| rank(&symbol.name).unwrap_or(usize::MAX));
        symbols.truncate(MAX_CHOICES);
        symbols
    }

    /// The file to create, if that is what the task asks for.
    pub(crate) async fn new_file(&self, task: &str) -> Result<Option<PathBuf>, Problem> {
        let workspace = self.ticket.workspace();
        let is_missing = |path: &PathBuf| !workspace.root().join(path).exists();
        let named = paths_in(task).filter_map(|word| workspace.resolve(word).ok());
        let missing = named.filter(is_missing).find(|path| Language::of(path).is_some());
        match (&self.context.shape, missing) {
            (Shape::NewFile(Some(path)), _) => Ok(workspace.resolve(path).ok().filter(is_missing)),
            (Shape::NewFile(None), None) => self.name_new_file(task).await.map(Some),
            (Shape::NewFile(None), path) => Ok(path),
            (Shape::Renames(_), _) | (_, None) => Ok(None),
            (_, Some(_)) if !self.files_named_in(task).is_empty() => Ok(None),
            // A library may be named like a file, as Vue.js is.
            (_, Some(path)) if path.to_string_lossy().starts_with(char::is_uppercase) => Ok(None),
            (_, Some(path)) => Err(Problem::task(
                format!("{} does not exist", path.display()),
                "give its path from the workspace's root, or ask for it to be created",
            )),
        }
    }

    /// A name that no file has yet.
    async fn name_new_file(&self, task: &str) -> Result<PathBuf, Problem> {
        let request = Request {
            prefill: "File name: `".into(),
            stop: vec!["`".into()],
            max_tokens: 24,
            ..self.plain_request(&PROMPTS.fill("name", &[("task", task)]))
        };
        let reply = self.meter.ask(&self.model, request).await?.reply.text;
        let name = paths_in(&reply)
            .filter_map(|word| Path::new(word).file_name()?.to_str())
            .find(|name| Language::of(Path::new(name)).is_some());
        let (stem, extension) =
            name.and_then(|name| name.rsplit_once('.')).unwrap_or(("script", "py"));
        let names = (1..).map(|copy| {
            PathBuf::from(if copy == 1 {
                format!("{stem}.{extension}")
            } else {
                format!("{stem}_{copy}.{extension}")
            })
        });
        Ok(names
            .into_iter()
            .find(|name| self.ticket.workspace().root().join(name).symlink_metadata().is_err())
            .unwrap_or_default())
    }

    /// The workspace's files that `text` names, in order, if they can be read and edited.
    pub(crate) fn files_named_in(&self, text: &str) -> Vec<PathBuf> {
        let workspace = self.ticket.workspace();
        let mut files = Vec::new();
        let named = paths_in(text).take(200).filter(|word| !self.is_binary(word));
        for path in named.filter_map(|word| workspace.resolve(word).ok()) {
            if workspace.root().join(&path).is_file() && !files.contains(&path) {
                files.push(path);
            }
        }
        files
    }

    /// Whether `name` is that of an image, or of another file that a model's text would ruin.
    pub(crate) fn is_binary(&self, name: &str) -> bool {
        let workspace = self.ticket.workspace();
        let bytes = || workspace.resolve(name).and_then(|path| workspace.read(&path));
        Image::is_named_by(name) || bytes().is_ok_and(|bytes| edit::decode(&bytes).contains('\0'))
    }
}

fn is_named_in(task: &str, symbol: &Symbol) -> bool {
    words(task).any(|word| word == symbol.short_name())
}

/// The lines that `task` quotes, or else those outside any function that it describes.
fn passages(task: &str, file: &Unit) -> Vec<Piece> {
    let text = String::from_utf8_lossy(&file.source);
    let quoted = phrase_line(task, &text).or_else(|| quoted_line(task, &text));
    if let Some(line) = quoted.filter(|_| file.language.is_some()) {
        return Piece::around(&file.path, file.source.clone(), line);
    }
    let symbols = file.language.map(|it| it.symbols(&file.source)).unwrap_or_default();
    let lines = quoted.map(|line| line..line + 1);
    let lines = lines.or_else(|| best_paragraph(task, &text, &symbols));
    Vec::from_iter(lines.map(|lines| Piece::lines(file, lines, "")))
}
