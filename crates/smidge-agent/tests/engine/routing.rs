use std::sync::Arc;

use serde_json::json;
use smidge_agent::{Agent, Model, Models, Problem, Role, Task};
use smidge_model::{Mock, estimate_tokens};

use crate::scene::*;

fn agent(scene: &Scene, roles: &[(Role, &Arc<Mock>)]) -> Agent {
    let with = |models: Models, &(role, model): &(Role, &Arc<Mock>)| {
        models.with(role, std::future::ready(Ok(model.clone() as Arc<dyn Model>)))
    };
    Agent::new(scene.toolkit(), roles.iter().fold(Models::default(), with))
}

#[tokio::test]
async fn each_kind_of_request_goes_to_its_role_with_that_roles_limits() {
    let scene = Scene::new(&[]).settings("[roles.edit]\nmax_tokens = 300\ntemperature = 0.25");
    let (main, fast, edit) = (
        mock([json!("Nowhere."), json!("Hi again.")]),
        mock([json!("Hello!")]),
        mock([write("a.txt", "x"), json!("Done.")]),
    );
    let mut agent = agent(&scene, &[(Role::Main, &main), (Role::Fast, &fast), (Role::Edit, &edit)]);
    for request in ["hi", "Add a file", "Where is it defined?", "hi"] {
        assert!(agent.run(Task::new(request)).await.success, "{request}");
    }
    let small_talk = &fast.requests()[0];
    assert!(
        small_talk.tools.is_empty()
            && estimate_tokens(&json!(small_talk.messages).to_string()) <= 100
    );
    assert_eq!((edit.requests()[0].max_tokens, edit.requests()[0].temperature), (300, Some(0.25)));
    assert!(last_message(&main, 0).contains("references(name)"));
    assert_eq!([&main, &fast, &edit].map(|model| model.requests().len()), [2, 1, 2]);
}

#[tokio::test]
async fn the_fast_model_settles_what_the_rules_cannot_and_may_be_wrong() {
    let scene = Scene::new(&[]);
    for (guess, expected) in [
        ("change", "By edit."),
        ("question", "By main."),
        ("greeting", "By main."),
        ("nonsense", "By main."),
    ] {
        let (main, fast, edit) =
            (mock([json!("By main.")]), mock([json!(guess)]), mock([json!("By edit.")]));
        let outcome =
            agent(&scene, &[(Role::Main, &main), (Role::Fast, &fast), (Role::Edit, &edit)])
                .run(Task::new("The login page is slow"))
                .await;
        assert!(outcome.success && outcome.summary.starts_with(expected), "{guess}: {outcome:?}");
    }
}

#[tokio::test]
async fn an_unreachable_fast_model_does_not_stop_a_task() {
    let scene = Scene::new(&[]);
    let models = Models::from(mock([json!("By main.")]) as Arc<dyn Model>)
        .with(Role::Fast, async { Err(Problem::model("down", "start it")) });
    assert!(
        Agent::new(scene.toolkit(), models).run(Task::new("The login page is slow")).await.success
    );
}

#[tokio::test]
async fn without_the_router_everything_goes_to_main() {
    let scene = Scene::new(&[]).settings("router = false");
    let (main, fast) = (mock([json!("Hello!")]), mock([]));
    assert!(
        agent(&scene, &[(Role::Main, &main), (Role::Fast, &fast)])
            .run(Task::new("hi"))
            .await
            .success
    );
    assert!(fast.requests().is_empty());
}
