//! Markdown that can neither bring markup of its own nor make the page fetch anything.

use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd};
use smidge_protocol::printable;

use super::{Highlighted, action};

const EXTENSIONS: Options =
    Options::ENABLE_TABLES.union(Options::ENABLE_STRIKETHROUGH).union(Options::ENABLE_TASKLISTS);
const SCHEMES: [&str; 3] = ["https://", "http://", "mailto:"];
/// Right-to-left writing needs these, and they reorder no letters.
const DIRECTION_MARKS: [char; 3] = ['\u{61c}', '\u{200e}', '\u{200f}'];

pub(super) fn markdown(text: &str) -> Markup {
    let mut parser = Parser::new_ext(text, EXTENSIONS);
    let mut link_ends = Vec::new();
    let events = std::iter::from_fn(|| {
        Some(match parser.next()? {
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                Event::InlineHtml(running_text(&text).0.into())
            }
            Event::Code(code) => Event::InlineHtml(html! { code dir="ltr" { (code) } }.0.into()),
            Event::Start(Tag::HtmlBlock) => Event::Html("<p class=\"verbatim\">".into()),
            Event::End(TagEnd::HtmlBlock) => Event::Html("</p>".into()),
            Event::SoftBreak => Event::HardBreak,
            Event::Start(
                Tag::Link { link_type, dest_url, .. } | Tag::Image { link_type, dest_url, .. },
            ) => {
                let scheme = if link_type == LinkType::Email { "mailto:" } else { "" };
                let (start, end) = link(&format!("{scheme}{dest_url}"));
                link_ends.push(end);
                Event::InlineHtml(start.into())
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                Event::InlineHtml(link_ends.pop().unwrap_or_default().into())
            }
            Event::Start(Tag::CodeBlock(kind)) => {
                let mut code = String::new();
                while let Some(Event::Text(text)) = parser.next() {
                    code.push_str(&text);
                }
                Event::Html(code_block(&kind, &code).0.into())
            }
            other => other,
        })
    });
    let mut prose = String::new();
    pulldown_cmark::html::push_html(&mut prose, events);
    // The page's policy forbids inline styles.
    for cell in ["<th", "<td"] {
        prose = prose.replace(&format!("{cell} style=\"text-align: "), &format!("{cell} class=\""));
    }
    // These have a marker, a bar or columns to turn round. Paragraphs turn by their style.
    for block in ["<li", "<blockquote", "<table"] {
        prose = prose.replace(&format!("{block}>"), &format!("{block} dir=\"auto\">"));
    }
    html! { div.prose { (PreEscaped(prose)) } }
}

/// Text that is no code. Its direction marks become references, which are not spelled out.
pub(super) fn running_text(text: &str) -> Markup {
    let refer = |text: String, mark| text.replace(mark, &format!("&#{};", u32::from(mark)));
    PreEscaped(DIRECTION_MARKS.into_iter().fold(html! { (text) }.0, refer))
}

/// The tags around a link's text. An image is a link too, so only a click loads it.
fn link(url: &str) -> (String, &'static str) {
    let escaped = html! { (url) }.0;
    if SCHEMES.iter().any(|scheme| url.to_ascii_lowercase().starts_with(scheme)) {
        let away = r#"target="_blank" rel="noopener noreferrer""#;
        (format!(r#"<a href="{escaped}" title="{escaped}" {away}>"#), "</a>")
    } else {
        (format!(r#"<span title="{escaped}">"#), "</span>")
    }
}

fn code_block(kind: &CodeBlockKind, code: &str) -> Markup {
    let language = match kind {
        CodeBlockKind::Fenced(info) => info.trim(),
        CodeBlockKind::Indented => "",
    };
    // What is spelled out on the screen is copied as it was written.
    let exact = (printable(code) != code)
        .then(|| code.bytes().map(|byte| format!("%{byte:02x}")).collect::<String>());
    html! {
        div.code dir="ltr" data-exact=[exact] {
            header { span { (language) } (action("copy", "Copy the code")) }
            pre { code { (Highlighted::new(language, code)) } }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn markdown_becomes_its_elements() {
        for (text, part) in [
            ("**a** `<b>`", "<strong>a</strong> <code dir=\"ltr\">&lt;b&gt;</code>"),
            ("a\u{200f}", "a&#8207;"),
            ("Vec<T> is", "Vec&lt;T&gt; is"),
            ("|a|\n|-:|\n|1|", r#"<td class="right">1</td>"#),
            ("```python\ndef f(", r#"<span class="keyword">def</span>"#),
            ("<me@mail.test>", r#"<a href="mailto:me@mail.test""#),
            ("![a](HTTPS://x.test/a.png)", r#"<a href="HTTPS://x.test/a.png""#),
            ("[a](javascript:b)", r#"<span title="javascript:b">a</span>"#),
            ("[a](//x.test)", r#"<span title="//x.test">a</span>"#),
        ] {
            let html = markdown(text).0;
            assert!(html.contains(part), "{text} gave {html}");
        }
    }

    const PIECES: &[&str] = &[
        "<img src=x>",
        "<script>",
        "<!--",
        "<",
        ">",
        "\"",
        "'",
        "[",
        "![",
        "](",
        ")",
        "]: ",
        "]",
        "javascript:",
        "data:",
        "https://x.test/",
        "&#34;",
        "&lt;",
        " onclick=",
        "\n",
        "\n\n",
        "`",
        "```",
        "    ",
        "|",
        "|:-|",
        "- [ ] ",
        "*",
        "é",
        " ",
    ];
    const ELEMENTS: &str = "a blockquote br button code div em header hr input li p pre span \
        strong svg table tbody td th thead tr ul use";
    const ATTRIBUTES: &str =
        "aria-hidden aria-label class data-action dir disabled href rel target title type";

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

        #[test]
        fn only_known_elements_attributes_and_schemes_come_out(
            pieces in prop::collection::vec(prop::sample::select(PIECES), 0..24),
        ) {
            let is_among = |names: &str, name: &str| names.split(' ').any(|known| known == name);
            let html = markdown(&pieces.concat()).0;
            for tag in html.split('<').skip(1).map(|rest| rest.split_once('>').unwrap().0) {
                let (name, attributes) = tag.split_once(' ').unwrap_or((tag, ""));
                prop_assert!(is_among(ELEMENTS, name.trim_matches('/')), "{html}");
                for pair in attributes.split('"').collect::<Vec<_>>().chunks_exact(2) {
                    prop_assert!(is_among(ATTRIBUTES, pair[0].trim_matches([' ', '='])), "{html}");
                    let is_safe = SCHEMES.iter().chain(&["#"]).any(|start| pair[1].starts_with(start));
                    prop_assert!(is_safe || !pair[0].contains("href"), "{html}");
                }
            }
        }
    }
}
