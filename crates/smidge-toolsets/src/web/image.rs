//! `image_generate`: has Pollinations draw a picture, and saves it in the workspace.

use std::io::Cursor;

use async_trait::async_trait;
use image::{ImageFormat, ImageResult};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use smidge_protocol::{Event, Image, ToolCall};
use smidge_settings::Settings;
use smidge_tools::{
    Action, Effect, Guided, IMAGES_TOOLSET, Ticket, Tool, ToolError, Toolset, Wording, Workbench,
};
use smidge_workspace::Change;

use super::Result;
use super::excerpt::is_stop_word;
use super::http::Service;
use super::outgoing::{self, require_web};
use crate::guiding::{QUESTIONS, bare_words};

const MODEL: &str = "flux";
const FORMATS: [ImageFormat; 3] = [ImageFormat::Jpeg, ImageFormat::Png, ImageFormat::WebP];
const MAX_PROMPT_LETTERS: usize = 1000;
const MAX_IMAGE_BYTES: usize = 20 << 20;
const SIDES: std::ops::RangeInclusive<u32> = 64..=2048;
const USUAL_SIDE: u32 = 1024;
const NAME_WORDS: usize = 4;

pub(super) struct Generate;

#[async_trait]
impl Toolset for Generate {
    fn purpose(&self, _: &Settings) -> Option<&'static Wording> {
        Some(&QUESTIONS["for_drawing"])
    }

    async fn guide(&self, ticket: &Ticket<'_>) -> Guided {
        let Some(subject) = ticket.quote(&QUESTIONS["picture"]).await? else { return Ok(None) };
        let prompt = outgoing::without_secrets(&ticket.workbench(), subject);
        let path = bare_words(ticket.request()).find(|word| Image::is_named_by(word));
        ticket.try_call(Self::NAME, json!({ "prompt": prompt, "path": path })).await.map(Some)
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
        let settings = workbench.settings();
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
        if !workbench.ticket().allows_trial(&path) {
            let cause = format!("not allowed: {} may not be written", path.display());
            return Err(ToolError::new(cause, "choose another path, or do without it"));
        }
        let before = workbench.workspace().read_if_present(&path)?;
        let is_vouched = workbench.is_direct()
            || workbench.ticket().topic() == Some(IMAGES_TOOLSET)
                && outgoing::is_users_own(workbench, &prompt);
        Ok(Action::new(Effect::Send { texts: vec![prompt.clone()], is_vouched }, async move {
            let after = Some(draw(&prompt, &args, format, key, workbench).await?);
            let name = path.to_string_lossy().into_owned();
            let changes = vec![Change { path, before, after }];
            let call = ToolCall::new("write", json!({ "path": name }));
            workbench.change(&call, changes).await?;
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
    let settings = workbench.settings();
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
    workbench.blocking(move |_| convert(bytes, format)).await.map_err(|_| service.nonsense())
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
