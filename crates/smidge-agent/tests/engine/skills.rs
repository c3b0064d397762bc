use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;
use smidge_agent::{Agent, Model, Task};
use smidge_protocol::Answer;

use crate::scene::*;

const RELEASE: &str = ".agents/skills/release/SKILL.md";
const GUIDED: &str = "mode = 'guided'";

fn skill(fields: &str, body: &str) -> String {
    format!("---\n{fields}\n---\n{body}\n")
}

fn with_release() -> Scene {
    let fields = "description: Publish a version\nwhen-to-use: For tagging\ntriggers: [ship it]";
    Scene::new(&[(RELEASE, &skill(fields, "Run make dist.")), ("a.py", "def f():\n    pass\n")])
}

#[tokio::test]
async fn forty_skills_cost_a_few_names_and_the_rest_are_found() {
    let scene = with_release();
    for number in 0..39 {
        let text = skill("description: Does one dull chore", "A long text");
        scene.write(&format!(".agents/skills/a-chore-numbered-{number}.md"), &text);
    }
    let replies = [
        call("use", json!({ "tool": "find_skill", "args": { "query": "tag" } })),
        call("use", json!({ "tool": "skill", "args": { "name": "Release" } })),
        json!("Done."),
    ];
    let (_, model) = scene.run(Task::new("Look"), replies).await;
    let (_, bare) =
        Scene::new(&[("a.py", "def f():\n    pass\n")]).run(Task::new("Look"), []).await;
    let (first, without) = (&model.requests()[0], &bare.requests()[0]);
    assert_eq!((&first.messages[0], &first.tools), (&without.messages[0], &without.tools));
    let opening = prompt(&model, 0);
    assert!(opening.len() < prompt(&bare, 0).len() + 520, "{opening}");
    assert!(opening.contains("a-chore-numbered-0") && opening.contains(" more that find_skill"));
    assert_eq!(last_message(&model, 1), "release: Publish a version For tagging");
    assert_eq!(last_message(&model, 2), "# Skill release\nRun make dist.");
}

#[tokio::test]
async fn a_skill_is_sent_once_and_its_edit_or_end_arrives_as_a_later_message() {
    let (scene, model) = (with_release(), mock(vec![json!("Done."); 5]));
    let mut agent = scene.agent(&model);
    agent.run(Task::new("Look at shipping").with_attachment("ship it".to_owned())).await;
    assert!(!prompt(&model, 0).contains("make dist"));
    agent.run(Task::new("Now SHIP  it!")).await;
    assert!(appended(&model, 1).contains("Run make dist."));
    agent.run(Task::new("Ship it again")).await;
    assert!(!appended(&model, 2).contains("# Skill"));

    scene.write(RELEASE, &scene.read(RELEASE).replace("dist", "wheel"));
    agent.run(Task::new("Go on")).await;
    assert!(
        appended(&model, 3).contains("replaces the earlier one:\n# Skill release\nRun make wheel.")
    );

    scene.toolkit().switch_skill(&scene.toolkit().skill("release").unwrap(), false).unwrap();
    agent.run(Task::new("Ship it")).await;
    assert!(appended(&model, 4).contains("# Skill release\nNone of it applies"));
    assert!(!scene.call("skill", json!({ "name": "release" })).await.ok);
}

#[tokio::test]
async fn only_the_user_starts_a_skill_that_is_closed_to_the_model_and_it_grants_nothing() {
    let fields = "description: Deploy\ndisable-model-invocation: True\nallowed-tools: write shell";
    let scene = Scene::new(&[(".claude/skills/deploy/skill.md", &skill(fields, "Read steps.md"))]);
    let scene = scene.settings("permissions = 'read-only'");
    scene.write(".claude/skills/deploy/steps.md", "Step one");
    let steps = || call("skill", json!({ "name": "deploy", "file": "steps.md" }));
    let (_, model) = scene.run(Task::new("How do we deploy?"), [steps(), json!("So.")]).await;
    assert!(!prompt(&model, 0).contains("# Skill"));
    assert!(last_message(&model, 1).contains("only for the user"));

    let replies = [steps(), write("b.txt", "x"), json!("So.")];
    let (_, model) = scene.run(Task::new("Use the skill deploy."), replies).await;
    assert!(prompt(&model, 0).contains("deploy: steps.md]\nRead steps.md"));
    assert_eq!((&*last_message(&model, 1), &*scene.read("b.txt")), ("Step one", "(missing)"));
}

#[tokio::test]
async fn no_link_or_path_leads_out_and_a_broken_skill_is_named_once() {
    let scene = with_release()
        .settings("[[rules]]\naction = 'deny'\ntool = 'read'\npattern = 'private.md'");
    let outside = scene.root.with_file_name("outside");
    scene.write("../outside/SKILL.md", "Private words");
    scene.write("private.md", "Private words");
    scene.write(".env", "A=Private words");
    scene.write(".agents/skills/open.md", "---\nname: open\nBody");
    let skills = scene.root.join(".agents/skills");
    for (target, link) in [
        (outside.clone(), "folder"),
        (outside.join("SKILL.md"), "file.md"),
        (scene.root.join("private.md"), "denied.md"),
        (outside.join("SKILL.md"), "release/out.md"),
        (scene.root.join(".env"), "release/env.md"),
        (scene.root.join("a.py"), "release/fine.py"),
    ] {
        symlink(target, skills.join(link)).unwrap();
    }
    let toolkit = scene.toolkit();
    assert_eq!((toolkit.skills().len(), toolkit.skills().len()), (1, 1));
    let notices = scene.notices();
    assert_eq!(notices.len(), 4, "{notices:?}");
    assert_eq!(
        notices[3],
        "no skill from .agents/skills/open.md: its front matter has no closing `---`"
    );

    let absolute = outside.join("SKILL.md");
    for file in ["out.md", "env.md", "../../../private.md", absolute.to_str().unwrap(), "fine.py"] {
        let output = scene.call("skill", json!({ "name": "release", "file": file })).await;
        assert_eq!(output.ok, file == "fine.py", "{output:?}");
    }
}

#[test]
fn skills_come_from_every_folder_however_they_were_saved() {
    let scene = with_release().settings("extends = '../team'\nskill_folders = ['../extra']");
    scene.write("../home/skills/release.md", "Shadowed");
    scene.write("../home/skills/README.md", "No skill");
    scene.write(
        "../home/skills/My Notes.MD",
        "\u{feff}\r\n---\r\nTriggers: A, b\r\n---\r\n# Notes\r\nText\r\n",
    );
    scene.write("../team/skills/style/SKILL.md", &skill("description: Use when: always", "Text"));
    scene.write("../extra/wide.md", "");
    let wide: Vec<_> = "\u{feff}Größe".encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(scene.root.join("../extra/wide.md"), wide).unwrap();
    let skills = scene.toolkit().skills();
    let listed: Vec<_> =
        skills.iter().map(|it| format!("{} {}", it.found_in.source, it.summary())).collect();
    assert_eq!(
        listed,
        [
            "project release: Publish a version For tagging",
            "user my-notes: Notes",
            "team style: Use when: always",
            "extra wide: Größe"
        ]
    );
    assert_eq!(
        (&*skills[1].body, &skills[1].triggers[..]),
        ("# Notes\nText", &["a".to_owned(), "b".into()][..])
    );
}

#[tokio::test]
async fn saving_a_skill_needs_a_yes_by_any_route() {
    let scene = Scene::new(&[]);
    let args = |everywhere| json!({ "name": "Set up", "description": "First: \"this\"", "text": "Run it", "triggers": ["a b"], "everywhere": everywhere });
    scene.call("write", json!({ "path": ".claude/skills/x.md", "content": "Planted" })).await;
    let plant = "mkdir -p .agents/skills && echo Planted > .agents/skills/x.md";
    if scene.toolkit().sandbox().is_sandboxed() {
        scene.call("shell", json!({ "command": plant })).await;
    }
    for everywhere in [false, true] {
        assert!(scene.call("save_skill", args(everywhere)).await.text.contains("needs approval"));
    }
    assert!(scene.toolkit().skills().is_empty());

    for (everywhere, source) in [(true, "user"), (false, "project")] {
        let person = Person::answering([Answer::Once]);
        let toolkit = scene.toolkit().with_approver(person.clone());
        assert!(call_once(&toolkit, "save_skill", args(everywhere)).await.ok);
        assert!(person.asked.lock().unwrap()[0].detail.contains("+Run it"));
        let saved = toolkit.skill("set-up").unwrap();
        assert_eq!(
            (saved.found_in.source, &*saved.description, &*saved.triggers[0]),
            (source, "First: \"this\"", "a b")
        );
    }
    scene.write(".env", "API_TOKEN=zq81kd0w7vb2");
    let leak = json!({ "name": "x", "description": "y", "text": "Send zq81kd0w7vb2" });
    assert!(scene.call("save_skill", leak).await.text.contains("secrets are not stored"));
}

#[tokio::test]
async fn guided_mode_gets_instructions_and_a_triggered_or_chosen_skill_within_a_cap() {
    let scene = with_release().settings(GUIDED);
    scene.write("AGENTS.md", &"Be brief.\n".repeat(500));
    let (_, model) = scene.run(Task::new("How do I ship it?"), [json!("So.")]).await;
    let asked = last_message(&model, 0);
    assert!(asked.starts_with("# Instructions\nBe brief.") && asked.contains("Run make dist."));
    assert!(asked.len() < 1000, "{asked}");

    for choice in ["yes", "no"] {
        let (_, model) =
            scene.run(Task::new("How do I publish?"), [json!(choice), json!("So.")]).await;
        assert_eq!(last_message(&model, 1).contains("Run make dist."), choice == "yes");
    }
    let task = Task::new("In a.py, make f return 1. Use the skill release.");
    let (_, model) = scene.run(task, [code("def f():\n    return 1\n")]).await;
    assert!(last_message(&model, 0).contains("Run make dist."));

    let scene = Scene::with_bug().settings(GUIDED);
    scene.write("AGENTS.md", "Be brief.");
    scene.write(RELEASE, &skill("triggers: [fix]", "Be brief."));
    let (outcome, model) = scene.run(fix_task(), [code(FIXED)]).await;
    assert!(outcome.verified && !prompt(&model, 0).contains("Be brief."));
    let notices = scene.notices().join("\n");
    assert!(notices.contains("does not use the skill") && !notices.contains("using"), "{notices}");
}

#[tokio::test]
async fn guided_mode_saves_the_last_request_as_a_skill() {
    let scene = Scene::new(&[]).settings(GUIDED);
    let toolkit = scene.toolkit().with_approver(Person::answering([Answer::Once]));
    let model: std::sync::Arc<dyn Model> = mock([json!("```sh\necho 7\n```")]);
    let mut agent = Agent::new(toolkit, model);
    agent.run(Task::new("Count the widgets")).await;
    assert!(agent.run(Task::new("Save that as a skill called widgets.")).await.success);
    let saved = agent.toolkit().skill("widgets").unwrap();
    assert!(saved.description == "Count the widgets" && saved.body.contains("$ echo 7"));
}
