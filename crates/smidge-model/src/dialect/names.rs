//! Which tool or parameter a near-miss name means.
//!
//! Names are compared ever more loosely, and the first comparison that fits any candidate decides.
//! Spelling is never guessed at: a name that fits two candidates, or none, means nothing.

use serde_json::Value;
use smidge_protocol::ToolSpec;

struct Vocabulary {
    /// Each entry lists names for one thing, without separators.
    synonyms: &'static [&'static str],
    /// Words that add nothing to a name.
    filler: &'static str,
}

const TOOLS: Vocabulary = Vocabulary {
    synonyms: &[
        "read view cat open show getfile getfilecontent getfilecontents",
        "write create save overwrite newfile",
        "edit replace modify update searchreplace searchandreplace findreplace findandreplace",
        "search grep rg ripgrep findinfiles findtext",
        "list ls dir tree glob listdir readdir readdirectory",
        "shell bash sh zsh terminal run exec execute command cmd",
    ],
    filler: "file files dir directory folder content contents text str string in to tool codebase",
};

const KEYS: Vocabulary = Vocabulary {
    synonyms: &[
        "path file filename filepath pathname dir directory folder",
        "content contents text body data code filetext filecontent filecontents newcontent",
        "old search find original before from oldcontent oldcode",
        "new replace replacement after to newcontent newcode replacewith",
        "pattern query regex regexp search term keyword text q",
        "glob pattern include filepattern",
        "command cmd script commandline",
        "start from begin first offset line linenumber",
        "end to last stop",
        "name symbol identifier function",
        "tool name",
        "args arguments parameters params input",
        "url uri link address",
        "all replaceall",
        "numbered linenumbers",
        "ignorecase caseinsensitive",
        "around context contextlines",
        "timeout timeoutseconds",
    ],
    filler: "target relative absolute line number str string text name",
};

const STAGES: usize = 4;

pub(super) fn tool<'t>(name: &str, tools: &'t [ToolSpec]) -> Option<&'t ToolSpec> {
    let exact = tools.iter().find(|spec| spec.name == name);
    exact.or_else(|| {
        // A server may leave markup on a name, and a model may put a namespace before it.
        let name = name.split('<').next()?.trim();
        let bare = name.rsplit(['.', ':', '/']).next()?;
        let stages = (1..STAGES).flat_map(|stage| [(stage, name), (stage, bare)]);
        let mut fits = stages.map(|(stage, name)| {
            tools.iter().filter(|spec| TOOLS.agree(stage, name, &spec.name)).collect::<Vec<_>>()
        });
        match fits.find(|fits| !fits.is_empty())?[..] {
            [only] => Some(only),
            _ => None,
        }
    })
}

/// The parameter that each of `given` means, with its schema. No two mean the same one.
pub(super) fn keys<'t>(given: &[&str], spec: &'t ToolSpec) -> Vec<Option<(&'t String, &'t Value)>> {
    let mut free: Vec<_> = spec.properties().collect();
    let mut meant = vec![None; given.len()];
    for stage in 0..STAGES {
        for (key, slot) in given.iter().zip(&mut meant).filter(|(_, slot)| slot.is_none()) {
            let mut fits = (0..free.len()).filter(|&index| KEYS.agree(stage, key, free[index].0));
            if let (Some(index), None) = (fits.next(), fits.next()) {
                *slot = Some(free.remove(index));
            }
        }
    }
    meant
}

pub(super) fn is_key_of(key: &str, spec: &ToolSpec) -> bool {
    keys(&[key], spec)[0].is_some()
}

pub(super) fn is_command(key: &str) -> bool {
    KEYS.are_synonyms(&squashed(key), "command")
}

pub(super) fn squashed(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

impl Vocabulary {
    fn agree(&self, stage: usize, given: &str, real: &str) -> bool {
        match stage {
            0 => given == real,
            1 => squashed(given) == squashed(real),
            2 => self.are_synonyms(&squashed(given), &squashed(real)),
            _ => {
                let (given, real) = (self.words(given), self.words(real));
                let covers = |these: &[String], those: &[String]| {
                    those.iter().all(|that| these.iter().any(|this| self.are_synonyms(this, that)))
                };
                !given.is_empty() && covers(&given, &real) && covers(&real, &given)
            }
        }
    }

    fn are_synonyms(&self, a: &str, b: &str) -> bool {
        a == b || self.synonyms.iter().any(|names| lists(names, a) && lists(names, b))
    }

    /// The words of a name in snake, kebab or camel case, without the filler if it has others.
    fn words(&self, name: &str) -> Vec<String> {
        let mut spaced = String::new();
        for (previous, character) in std::iter::once(' ').chain(name.chars()).zip(name.chars()) {
            if previous.is_lowercase() && character.is_uppercase() {
                spaced.push(' ');
            }
            spaced.extend(character.to_lowercase());
        }
        let words = spaced.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        let (filler, telling): (Vec<_>, Vec<_>) =
            words.map(String::from).partition(|word| lists(self.filler, word));
        if telling.is_empty() { filler } else { telling }
    }
}

pub(super) fn lists(names: &str, name: &str) -> bool {
    names.split(' ').any(|listed| listed == name)
}
