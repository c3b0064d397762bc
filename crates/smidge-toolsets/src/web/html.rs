//! Turns a page's own content into Markdown, without the site's menus and scripts.

use std::collections::HashMap;

use htmd::element_handler::{HandlerResult, Handlers};
use htmd::node::Node;
use htmd::options::{BulletListMarker, NestingDepthLimit, Options};
use htmd::{Element, HtmlToMarkdown};
use regex::bytes::regex;
use reqwest::Url;
use smidge_tools::ToolError;

use super::Result;
use super::outgoing::{as_sent, page_url};

const SKIPPED: [&str; 14] = [
    "head", "script", "style", "noscript", "template", "nav", "footer", "svg", "img", "iframe",
    "button", "select", "dialog", "canvas",
];
/// Converting recurses, so what is deeper is left out.
const MAX_DEPTH: usize = 100;
/// Parsing takes time by the square of the depth.
const MAX_UNCLOSED: usize = 2000;
/// Elements that have no end, or that the next of their kind ends.
const SELF_ENDING: &str = "a area base br col dd dt embed hr img input li link meta option p path source td th tr track use wbr";

pub(super) struct Link {
    pub url: Url,
    pub text: String,
}

/// The Markdown of the page at `url`, and all of its links, those in menus too.
pub(super) fn convert(html: &str, url: &Url) -> Result<(String, Vec<Link>)> {
    let unreadable = |why: &dyn std::fmt::Display| {
        ToolError::new(format!("cannot read the page: {why}"), "try another page")
    };
    if is_too_deep(html) {
        return Err(unreadable(&"its elements are nested too deeply"));
    }
    let tree = HtmlToMarkdown::new().html_to_tree(html).map_err(|error| unreadable(&error))?;
    let root = tree.root();
    let named = |tag| root.find(|node| node.tag_name() == Some(tag));
    let base = named("base").and_then(|base| target(&base, url)).unwrap_or(url.clone());

    let mut links = Vec::new();
    root.find(|node| {
        if let Some(url) =
            Some(node).filter(|it| it.tag_name() == Some("a")).and_then(|it| target(it, &base))
        {
            links.push(Link { url: as_sent(&url), text: text_of(node) });
        }
        false
    });
    let is_main = |node: &Node| {
        node.tag_name() == Some("main") || node.attr("role").is_some_and(|role| role == "main")
    };
    let content = root.find(is_main).unwrap_or(root.clone());
    let markdown = converter(base).convert(&content).map_err(|error| unreadable(&error))?;
    Ok((markdown, links))
}

fn converter(base: Url) -> HtmlToMarkdown {
    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        pad_table_cells: false,
        bare_pre_as_code_block: true,
        nesting_depth_limit: NestingDepthLimit::Omit(MAX_DEPTH),
        ..Options::default()
    };
    let link = move |handlers: &dyn Handlers, element: &Element| {
        let text = handlers.walk_children_content(element.node, element.context);
        let url = target(element.node, &base).filter(|url| as_sent(url) != base);
        let written = match url {
            // The mark beside a heading, or what is left of a picture.
            _ if ["", "¶", "§", "#", "\\#"].contains(&text.trim()) && !element.context.literal => {
                return None;
            }
            Some(url) if !element.context.literal && !text.contains('\n') => {
                format!("[{text}]({url})")
            }
            _ => text,
        };
        Some(written.into())
    };
    let builder = HtmlToMarkdown::builder().options(options).skip_tags(SKIPPED.to_vec());
    // Unmarked, 10<sup>6</sup> would read as 106, and what is struck out as true.
    let builder = builder.add_handler(vec!["sup"], between("^", ""));
    let builder = builder.add_handler(vec!["del", "s", "strike"], between("~~", "~~"));
    builder.add_handler(vec!["a"], link).build()
}

fn between(
    before: &'static str,
    after: &'static str,
) -> impl Fn(&dyn Handlers, &Element) -> Option<HandlerResult> {
    move |handlers, element| {
        let text = handlers.walk_children_content(element.node, element.context);
        Some(if text.trim().is_empty() { text } else { format!("{before}{text}{after}") }.into())
    }
}

fn target(node: &Node, base: &Url) -> Option<Url> {
    page_url(base.join(&node.attr("href")?).ok()?.as_str())
}

fn text_of(node: &Node) -> String {
    let mut text = String::new();
    node.find(|inner| {
        text += inner.text().as_deref().unwrap_or_default();
        false
    });
    text
}

fn is_too_deep(html: &str) -> bool {
    let (mut open, mut unclosed) = (HashMap::<Vec<u8>, usize>::new(), 0);
    for tag in regex!(r"(?-u)</?[a-zA-Z][\w-]*").find_iter(html.as_bytes()) {
        let name = tag.as_bytes()[1..].to_ascii_lowercase();
        let rest = &html.as_bytes()[tag.end()..];
        if let Some(count) = name.strip_prefix(b"/").and_then(|name| open.get_mut(name)) {
            unclosed -= usize::from(*count > 0);
            *count = count.saturating_sub(1);
        } else if name[0] != b'/' && !ends_itself(&name, rest) {
            *open.entry(name).or_default() += 1;
            unclosed += 1;
        }
        if unclosed > MAX_UNCLOSED {
            return true;
        }
    }
    false
}

/// `rest` follows the tag's name.
fn ends_itself(name: &[u8], rest: &[u8]) -> bool {
    let end = rest.iter().position(|byte| b"<>".contains(byte)).unwrap_or(0);
    // Without a `>` it is no tag, but a comparison in a script.
    rest.get(end) != Some(&b'>')
        || rest[..end].ends_with(b"/")
        || SELF_ENDING.split(' ').any(|known| known.as_bytes() == name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn converted(html: &str) -> Result<(String, Vec<Link>)> {
        convert(html, &Url::parse("http://docs.test/guide/a.html").unwrap())
    }

    #[test]
    fn the_content_is_kept_and_the_menus_give_only_links() {
        let (markdown, links) = converted(
            "<title>T</title><nav><a href=b.html#top>Next <b>page</b></a></nav><p>Cookies!</p>
            <main><h1>Retry<a href=#retry>¶</a></h1><script>x()</script>
            <p>See <a href=/api>the API</a> or <a href=javascript:x()>this</a>.</p>
            <pre><a href=/f>f</a>(1)\n  g()</pre></main>",
        )
        .unwrap();
        assert_eq!(
            markdown,
            "# Retry\n\nSee [the API](http://docs.test/api) or this.\n\n```\nf(1)\n  g()\n```"
        );
        assert_eq!(
            (links[0].url.as_str(), &*links[0].text),
            ("http://docs.test/guide/b.html", "Next page")
        );
    }

    #[test]
    fn powers_and_struck_text_keep_their_meaning() {
        let (markdown, _) = converted("<p>Up to <del>500</del> 10<sup>6</sup> rows").unwrap();
        assert_eq!(markdown, "Up to ~~500~~ 10^6 rows");
    }

    #[test]
    fn only_real_nesting_counts_as_too_deep() {
        assert!(converted(&"<div>".repeat(1_000_000)).is_err());
        assert_eq!(converted(&format!("top{}deep", "<div>".repeat(500))).unwrap().0, "top");
        assert!(!is_too_deep(&"<li>a<br><DIV>b</div><circle r=1 /> i<n;".repeat(3000)));
    }
}
