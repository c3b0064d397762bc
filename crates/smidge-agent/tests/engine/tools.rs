use serde_json::json;

use crate::scene::*;

#[tokio::test]
async fn no_tool_leaves_the_workspace_even_by_a_symlink() {
    let scene = Scene::new(&[]);
    let outside = scene.root.with_file_name("outside");
    std::fs::create_dir(&outside).unwrap();
    std::fs::write(outside.join("a.txt"), "private").unwrap();
    std::os::unix::fs::symlink(&outside, scene.root.join("link")).unwrap();
    for path in ["../outside/a.txt", "link/a.txt", outside.join("a.txt").to_str().unwrap()] {
        let calls = [
            ("read", json!({ "path": path })),
            ("write", json!({ "path": path, "content": "x" })),
            ("edit", json!({ "path": path, "old": "private", "new": "x" })),
            ("search", json!({ "pattern": "private", "path": path })),
            ("list", json!({ "path": path })),
        ];
        for (tool, args) in calls {
            let output = scene.call(tool, args).await;
            assert!(
                !output.ok && output.text.contains("outside the workspace"),
                "{tool} {path}: {output:?}"
            );
        }
    }
    assert_eq!(scene.call("search", json!({ "pattern": "private" })).await.text, "Nothing found.");
    assert_eq!(scene.read("../outside/a.txt"), "private");
}

#[tokio::test]
async fn long_results_are_capped_and_say_how_to_get_the_rest() {
    let text: String = (1..=500).map(|line| format!("line {line}\n")).collect();
    let scene = Scene::new(&[("a.txt", &text)]);
    let toolkit = scene.toolkit();
    let ticket = toolkit.begin("test", "").await.unwrap();
    ticket.limit_output(100);
    let output = async |tool, args| ticket.call(tool_call(tool, args)).await.text;
    assert!(
        output("read", json!({ "path": "a.txt" }))
            .await
            .ends_with("line 10\n[lines 1-10 of 500; for more, read with start=11]")
    );
    assert_eq!(
        output("read", json!({ "path": "a.txt", "start": 499, "end": 900 })).await,
        "line 499\nline 500\n"
    );
    assert!(
        output("read", json!({ "path": "a.txt", "start": 501 })).await.contains("from 1 to 500")
    );
    assert!(
        output("search", json!({ "pattern": "line" }))
            .await
            .ends_with("more; narrow the pattern or the path]")
    );
    let shown = output("shell", json!({ "command": "cat a.txt; exit 3" })).await;
    assert!(
        shown.starts_with("line 1\n")
            && shown.contains("bytes left out")
            && shown.ends_with("line 500\n[exit status 3]"),
        "{shown}"
    );
}

#[tokio::test]
async fn a_wrong_call_runs_nothing_and_shows_the_right_form() {
    let scene = Scene::new(&[("a.txt", "kept")]);
    assert!(scene.call("erase", json!({})).await.text.contains("use one of read, write"));
    for args in [
        json!({ "path": "a.txt" }),
        json!({ "path": "a.txt", "content": "x", "append": true }),
        json!("text"),
    ] {
        assert!(scene.call("write", args).await.text.ends_with("call it as write(path, content)"));
    }
    assert_eq!(scene.read("a.txt"), "kept");
}

#[tokio::test]
async fn a_command_that_runs_too_long_is_stopped_with_its_output() {
    let scene = Scene::new(&[]).settings("shell_timeout = 1");
    let output = scene.call("shell", json!({ "command": "echo started; sleep 600" })).await;
    assert!(
        !output.ok
            && output.text.starts_with("started")
            && output.text.contains("timed out after 1 s"),
        "{output:?}"
    );
}

#[tokio::test]
async fn a_file_that_changed_after_it_was_read_is_not_overwritten() {
    let scene = Scene::new(&[("a.txt", "one\n")]);
    let toolkit = scene.toolkit();
    toolkit
        .begin("first", "s")
        .await
        .unwrap()
        .call(tool_call("read", json!({ "path": "a.txt" })))
        .await;
    scene.write("a.txt", "one\nthe user's line\n");

    let ticket = toolkit.begin("second", "s").await.unwrap();
    let edit =
        || ticket.call(tool_call("edit", json!({ "path": "a.txt", "old": "one", "new": "two" })));
    assert!(edit().await.text.contains("changed after it was read"));
    ticket.call(tool_call("read", json!({ "path": "a.txt" }))).await;
    assert!(edit().await.ok);
    assert_eq!(scene.read("a.txt"), "two\nthe user's line\n");
}

#[tokio::test]
async fn an_edit_that_breaks_the_syntax_is_refused() {
    let scene = Scene::new(&[("calc.py", BUGGY), ("a.rs", "fn f() {}\n")]);
    let toolkit = scene.toolkit();
    let ticket = toolkit.begin("test", "").await.unwrap();
    for _ in 0..2 {
        let output = ticket.call(tool_call("write", json!({ "path": "calc.py", "content": "def double(x):\n    y = 2\n      return y\n" }))).await;
        assert!(output.text.contains("syntax error on line 3"), "{output:?}");
    }
    assert_eq!(scene.read("calc.py"), BUGGY);

    // With no parser of the language's own to ask, an identical second try stands.
    scene.write("A.java", "class A {}\n");
    let newer = || {
        ticket.call(tool_call("write", json!({ "path": "A.java", "content": "class A { ?? }\n" })))
    };
    assert!(newer().await.text.contains("send it again"));
    assert!(newer().await.ok);
    assert!(!ticket.call(tool_call("check", json!({ "path": "A.java" }))).await.ok);
}

#[tokio::test]
async fn the_code_toolset_is_found_and_called_through_use() {
    let source = "class Cart:\n    def total(self):\n        return 1\n\ndef pay(cart):\n    return cart.total()\n";
    let scene = Scene::new(&[("cart.py", source)]);
    let used = async |tool: &str, args| {
        scene.call("use", json!({ "tool": tool, "args": args })).await.text
    };
    assert!(used("code", json!({})).await.contains("symbol(name, path?): "));
    assert_eq!(
        used("symbol", json!({ "name": "Cart.total" })).await,
        "cart.py:2-3\n    def total(self):\n        return 1"
    );
    assert_eq!(
        used("references", json!({ "name": "total" })).await,
        "cart.py:6 called in pay: return cart.total()"
    );
    assert!(used("find", json!({ "query": "pay" })).await.starts_with("cart.py:5 pay"));
    assert!(used("outline", json!({ "path": "cart.py" })).await.contains("def total(self)"));
    used(
        "replace",
        json!({ "path": "cart.py", "name": "total", "code": "def total(self):\n    return 2\n" }),
    )
    .await;
    assert_eq!(scene.read("cart.py"), source.replace('1', "2"));
    scene.write("a.rs", "struct Cart(u8);\nimpl Cart {}\n");
    used("replace", json!({ "path": "a.rs", "name": "Cart", "code": "struct Cart(u16);" })).await;
    assert_eq!(scene.read("a.rs"), "struct Cart(u16);\nimpl Cart {}\n");
}
