//! The `images` toolset. An image goes to the `vision` role with one question, and only the answer
//! enters the conversation.

mod picture;

use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;
use smidge_protocol::{Event, Role};
use smidge_tools::{
    Action, Effect, IMAGE_ASK, IMAGES_TOOLSET, NarrowQuestion, Registry, Tool, ToolError, Workbench,
};

const ANSWER_TOKENS: usize = 512;
const DESCRIBE: &str = "Describe this image, and quote any text in it.";

pub(crate) fn register(registry: &mut Registry) {
    registry.add(IMAGES_TOOLSET, Ask);
}

struct Ask;

#[derive(Deserialize, JsonSchema)]
struct AskArgs {
    path: String,
    question: Option<String>,
}

impl Tool for Ask {
    const NAME: &str = IMAGE_ASK;
    const DESCRIPTION: &str = "Ask what an image file shows";
    type Args = AskArgs;

    fn prepare<'a>(
        &'a self,
        args: AskArgs,
        workbench: &'a Workbench,
    ) -> Result<Action<'a>, ToolError> {
        let path = workbench.workspace().resolve(&args.path)?;
        let question = args.question.filter(|question| !question.trim().is_empty());
        Ok(Action::new(Effect::Read(path.clone()), async move {
            ask(&path, question.as_deref().unwrap_or(DESCRIBE), workbench).await
        }))
    }
}

async fn ask(path: &Path, question: &str, workbench: &Workbench<'_>) -> Result<String, ToolError> {
    let (toolkit, file) = (workbench.ticket().toolkit(), path.to_owned());
    let image =
        toolkit.blocking(move |workspace| picture::prepare(&file, &workspace.read(&file)?)).await?;
    workbench.events().send(Event::Image { path: path.to_string_lossy().into_owned() });
    let limits = toolkit.settings().role(Role::Vision);
    let question = NarrowQuestion {
        image: Some(image),
        temperature: limits.temperature,
        ..NarrowQuestion::new(question, limits.max_tokens.unwrap_or(ANSWER_TOKENS))
    };
    match workbench.ask(question).await?.trim() {
        "" => Err(ToolError::new(
            format!("no answer came about {}", path.display()),
            "ask in other words, or name another model in [roles.vision]",
        )),
        answer => Ok(answer.to_owned()),
    }
}
