//! `image_generate`: has Pollinations draw a picture, and saves it in the workspace.

use std::io::Cursor;
use std::sync::LazyLock;

use async_trait::async_trait;
use image::{ImageFormat, ImageResult};
use regex::{Regex, regex};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use smidge_protocol::{Event, ToolCall};
use smidge_settings::Settings;
use smidge_tools::{Action, Effect, Tool, ToolError, Toolset, Workbench, mentions};
use smidge_workspace::Change;

use super::Result;
use super::excerpt::is_stop_word;
use super::http::Service;
use super::outgoing::{self, require_web};
use crate::guiding::opening;

const MODEL: &str = "flux";
const FORMATS: [ImageFormat; 3] = [ImageFormat::Jpeg, ImageFormat::Png, ImageFormat::WebP];
const MAX_PROMPT_LETTERS: usize = 1000;
const MAX_IMAGE_BYTES: usize = 20 << 20;
const SIDES: std::ops::RangeInclusive<u32> = 64..=2048;
const USUAL_SIDE: u32 = 1024;
const NAME_WORDS: usize = 4;
const KINDS: [&str; 8] =
    ["photo", "illustration", "painting", "drawing", "logo", "icon", "image", "picture"];

static ORDER: LazyLock<Regex> = LazyLock::new(|| {
    let kinds = KINDS.join("|");
    opening(&format!(
        r"(?:generate|create|make|draw|paint)\s+(?:me\s+)?
          (?: an?\s+(?:image|picture)\s+(?:of|showing)\s+(?<subject>.+)
            | (?<whole>an?\s+(?:[\w-]+\s+){{0,2}}(?:{kinds})\s+(?:of|showing)\s+.+) )",
    ))
});

/// The prompt in a request for a picture, and the file that it names.
fn order_in(request: &str) -> Option<(&str, Option<&str>)> {
    if !mentions(request, &KINDS) {
        return None;
    }
    let found = ORDER.captures(request).filter(|_| !is_made_with_code(request))?;
    let prompt = found.name("subject").or(found.name("whole"))?.as_str();
    let destination = regex!(
        r"(?xis),?\s+(?:(?:and\s+)?save\s+(?:it\s+)?)?(?:as|to|in|into|at)\s+`?(\S+\.(?:png|jpe?g|webp))`?[\s.]*$"
    );
    Some(match destination.captures(prompt) {
        Some(file) => (&prompt[..file.get(0)?.start()], Some(file.get(1)?.as_str())),
        None => (prompt.trim_end_matches([' ', '.', '?', '\n']), None),
    })
}

pub(super) fn is_wanted(request: &str) -> bool {
    order_in(request).is_some()
}

pub(super) struct Generate;

#[async_trait]
impl Toolset for Generate {
    fn has_everyday_name(&self) -> bool {
        true
    }

    fn is_wanted(&self, request: &str, _: &Settings) -> bool {
        is_wanted(request)
    }

    async fn guide(&self, workbench: &Workbench<'_>) -> Option<Result<String>> {
        let (prompt, path) = order_in(workbench.request())?;
        let mut args = json!({ "prompt": outgoing::without_secrets(workbench, prompt) });
        if let Some(path) = path {
            args["path"] = path.into();
        }
        Some(workbench.try_call(Self::NAME, args).await)
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    prompt: String,
    path: Option<String>,
    width: Option<u32>,
    height: Option<u32>,
    seed: Option<u32>,
}

impl Tool for Generate {
    const NAME: &str = "image_generate";
    const DESCRIPTION: &str = "Have a picture drawn, and save it";
    type Args = Args;

    fn prepare<'a>(&'a self, args: Args, workbench: &'a Workbench) -> Result<Action<'a>> {
        require_web(workbench)?;
        let settings = workbench.toolkit().settings();
        let key = settings.pollinations_key.as_deref().ok_or_else(|| {
            ToolError::new("Pollinations needs a key", "the user can set web.pollinations.api_key")
        })?;
        let prompt = outgoing::line(workbench, &args.prompt, MAX_PROMPT_LETTERS)?;
        if !args.width.iter().chain(&args.height).all(|side| SIDES.contains(side)) {
            let hint = format!("give sides from {} to {}", SIDES.start(), SIDES.end());
            return Err(ToolError::new("that size is not offered", hint));
        }
        let named = args.path.as_deref().filter(|path| !path.trim().is_empty());
        let path = workbench
            .workspace()
            .resolve(named.map_or_else(|| unused_name(&prompt, workbench), String::from))?;
        // A picture costs money, so these faults are found before it is drawn.
        let format = ImageFormat::from_path(&path).ok().filter(|format| FORMATS.contains(format));
        let format = format.ok_or_else(|| {
            ToolError::new("that is no name for a picture", "end it in .jpg, .png or .webp")
        })?;
        if !workbench.allows_trial(&path) {
            let cause = format!("not allowed: {} may not be written", path.display());
            return Err(ToolError::new(cause, "choose another path, or do without it"));
        }
        let before = workbench.workspace().read_if_present(&path)?;
        let is_vouched = workbench.is_direct()
            || is_wanted(workbench.request()) && outgoing::is_users_own(workbench, &prompt);
        Ok(Action::new(Effect::Send { texts: vec![prompt.clone()], is_vouched }, async move {
            let after = Some(draw(&prompt, &args, format, key, workbench).await?);
            let name = path.to_string_lossy().into_owned();
            let changes = vec![Change { path, before, after }];
            let call = ToolCall::new("write", json!({ "path": name }));
            workbench.permit(&call, &Effect::Change(changes.clone())).await?;
            workbench.apply(changes)?;
            workbench.events().send(Event::Image { path: name.clone() });
            Ok(format!("Saved {name}."))
        }))
    }
}

async fn draw(
    prompt: &str,
    args: &Args,
    format: ImageFormat,
    key: &str,
    workbench: &Workbench<'_>,
) -> Result<Vec<u8>> {
    let settings = workbench.toolkit().settings();
    let service = Service {
        name: "Pollinations",
        base_url: &settings.pollinations_url,
        if_denied: "the user can check that web.pollinations.api_key is a key that begins with sk_",
        limit: settings.pollinations_timeout,
        max_bytes: MAX_IMAGE_BYTES,
    };
    let [width, height] = [args.width, args.height].map(|side| side.or(Some(USUAL_SIDE)));
    let numbers = [("width", width), ("height", height), ("seed", args.seed)];
    let numbers = numbers.into_iter().filter_map(|(name, it)| Some((name, it?.to_string())));
    let request = |client: reqwest::Client, mut url: reqwest::Url| {
        url.query_pairs_mut().append_pair("model", MODEL).extend_pairs(numbers);
        client.get(url).bearer_auth(key)
    };
    let bytes = service.ask(&["image", prompt], request).await?;
    workbench
        .toolkit()
        .blocking(move |_| convert(bytes, format))
        .await
        .map_err(|_| service.nonsense())
}

/// The service picks its own format. Decoding also shows that the reply is a picture.
fn convert(bytes: Vec<u8>, format: ImageFormat) -> ImageResult<Vec<u8>> {
    let picture = image::load_from_memory(&bytes)?;
    if image::guess_format(&bytes)? == format {
        return Ok(bytes);
    }
    let mut converted = Cursor::new(Vec::new());
    picture.write_to(&mut converted, format)?;
    Ok(converted.into_inner())
}

/// The first words of `prompt`, and a number if that name is taken.
fn unused_name(prompt: &str, workbench: &Workbench) -> String {
    let words = prompt.split(|letter: char| !letter.is_alphanumeric());
    let telling = words.filter(|word| (1..=24).contains(&word.len()) && !is_stop_word(word));
    let stem = telling.take(NAME_WORDS).collect::<Vec<_>>().join("-").to_lowercase();
    let stem = if stem.is_empty() { "image" } else { &stem };
    let numbered = (2..).map(|number: u64| format!("{stem}-{number}.jpg"));
    let is_free =
        |name: &String| workbench.workspace().root().join(name).symlink_metadata().is_err();
    let mut names = [format!("{stem}.jpg")].into_iter().chain(numbered);
    names.find(is_free).expect("a folder holds only so many files")
}

/// Whether the picture is one that is not painted.
fn is_made_with_code(request: &str) -> bool {
    let signs = regex!(
        r"(?xis)\b(?:docker\w*|container|disk|svg|ascii|matplotlib|graphviz|mermaid|dependency\s+graph|(?:this|the|our)\s+(?:app|service|project|repo\w*))\b"
    );
    signs.is_match(request)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_request_for_a_picture_is_one() {
        for (request, order) in [
            ("Generate an image of a fox in the snow.", ("a fox in the snow", None)),
            ("draw a picture of a fox and save it as art/fox.png", ("a fox", Some("art/fox.png"))),
            (
                "Please make a flat logo of a fox in `fox.jpg`",
                ("a flat logo of a fox", Some("fox.jpg")),
            ),
        ] {
            assert_eq!(order_in(request), Some(order), "{request}");
        }
        for request in [
            "Create a Docker image of the server",
            "make an image of this app",
            "Create an image class",
            "Make the picture of the user larger",
            "Write a function to generate an image of a chart",
        ] {
            assert_eq!(order_in(request), None, "{request}");
        }
    }
}
