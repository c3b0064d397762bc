use std::sync::Arc;

use serde_json::json;
use smidge_agent::{Agent, Event, Model, Models, Problem, Role, Task};
use smidge_model::{Mock, estimate_tokens};
use smidge_protocol::RequestKind;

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
async fn the_fast_model_says_what_a_request_is_and_the_start_tells_of_it() {
    let scene = Scene::new(&[]);
    for (answer, kind, reply) in [
        ("edit", RequestKind::Change, "By edit."),
        ("question", RequestKind::Question, "By main."),
        ("nonsense", RequestKind::Command, "By main."),
    ] {
        let (main, fast, edit) = (
            mock([json!("By main.")]),
            mock([side("kind", answer)]),
            mock(vec![json!("By edit."); 3]),
        );
        let mut agent =
            agent(&scene, &[(Role::Main, &main), (Role::Fast, &fast), (Role::Edit, &edit)]);
        let outcome = agent.run(Task::new("ログインが遅い")).await;
        assert!(outcome.summary.starts_with(reply), "{answer}: {outcome:?}");
        let events = std::mem::take(&mut *scene.events.lock().unwrap());
        assert!(
            events
                .iter()
                .any(|it| matches!(it, Event::Started { kind: said, .. } if *said == kind))
        );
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
