//! What a request's words say of the images that it names.

use std::ops::Range;

use regex::regex;

/// A request with `§` where it named an image.
pub(super) struct Wording(String);

impl Wording {
    pub(super) fn of(request: &str, names: &[Range<usize>]) -> Self {
        let mut text = request.to_owned();
        names.iter().rev().for_each(|name| text.replace_range(name.clone(), "§"));
        let introduced = regex!(
            r#"(?xi)(\b(the|this|my)\s+)? (\b(image|picture|screenshot|photo|file)\s+)? (?<at>@)? ["'`]? § ["'`]?"#
        );
        Self(introduced.replace_all(&text, "$at§").into_owned())
    }

    /// Whether it refers to what an image shows, and not only to the file.
    pub(super) fn points(&self) -> bool {
        let only_seems_to =
            regex!(r"(?xi)§\s+shows?\s+up\b | \b(save|write|store|put)\b[^.]*\s(in|on)\s+§");
        let points = regex!(
            r"(?xi)@§ | \b(in|on|describe|transcribe|read|explain|summari[sz]e|see|look\s+at|like|match(es)?)\s+§
          | §\s+(shows?|depicts?|says?|looks?)\b"
        );
        points.is_match(&only_seems_to.replace_all(&self.0, ""))
    }

    pub(super) fn asks(&self) -> bool {
        let asks = regex!(
            r"(?xi)\? | ^\W*(please\s+)?(transcribe|read|look|count|list|describe|explain|summari[sz]e|tell|how|is|wh(at|o|ich|ere|y))\b | ^\W*$"
        );
        asks.is_match(&self.0)
    }

    /// Whether it has words of a question that the picture alone cannot answer.
    pub(super) fn goes_beyond_the_picture(&self) -> bool {
        let beyond = regex!(
            r"(?xi)\b( code | functions? | methods? | class | modules? | scripts? | tests? | files? | folders? | repo\w* | project
            | git | commit\w* | (load|import|referenc|generat|creat|chang|exist|fail|caus|convert|resiz|compress)\w*
            | use[sd]? | serve[sd]? | size | bytes | big | large | delete | remove | rename | fix | bug | why
            | how\s+(do|can|to|would) | should )\b
          | where(\s+is|'s)\s+§ | \bshows?\s+up\b | \w\w\.[a-z]{1,4}\b"
        );
        beyond.is_match(&self.0)
    }

    /// In words for the vision model. An image that is only set beside the question is no part of it.
    pub(super) fn question(&self) -> String {
        let set_beside = regex!(r"(?xi)^\s*@?§[\s:,]* | (?<stop>[.?!:\n])\s*@?§\s*$");
        let question = set_beside.replace_all(&self.0, "$stop");
        question.replace("@§", "§").replace('§', "the image").trim().to_owned()
    }
}
