//! Every site and service here is a server of the test's own, on loopback.

use std::sync::Arc;

use serde_json::{Value, json};
use smidge_agent::{Agent, Event, Model, Outcome, Task, Toolkit};
use smidge_model::Mock;
use smidge_protocol::Answer;
use smidge_tools::ToolOutput;

use crate::scene::*;
use crate::web_server::*;

const KEY: &str = "sk_Zq81LmT4vW7xYb29";
/// One orange pixel.
const PNG: &[u8] = b"\x89\x50\x4e\x47\x0d\x0a\x1a\x0a\x00\x00\x00\x0d\x49\x48\x44\x52\x00\x00\x00\
    \x01\x00\x00\x00\x01\x08\x06\x00\x00\x00\x1f\x15\xc4\x89\x00\x00\x00\x0d\x49\x44\x41\x54\x78\
    \x9c\x63\xf8\xdf\xc0\xf0\x1f\x00\x06\x80\x02\x7f\x10\x4c\x1b\xe1\x00\x00\x00\x00\x49\x45\x4e\
    \x44\xae\x42\x60\x82";

/// A site with a long page on retries, and a SearXNG that finds it.
fn site_and_search() -> (Server, Server) {
    let site = Server::start(|path| {
        let filler = "<p>Orders are sent to the warehouse in the morning.</p>".repeat(900);
        match path {
            "/retry" => {
                html(&format!("{filler}<h2>Retries</h2><p>It retries 7 times.</p>{filler}"))
            }
            _ => html("<p>Something else.</p>"),
        }
    });
    let found = json!([{ "url": site.url("/retry"), "title": "Retries", "content": "On retries" }]);
    (site, Server::start(move |_| json_reply(json!({ "results": found }))))
}

fn scene(site: &Server, more: &str) -> Scene {
    let settings = format!("web.enabled = true\nweb.allow_hosts = ['{}']\n{more}", site.host);
    Scene::new(&[(".env", &format!("API_TOKEN={KEY}\n"))]).settings(&settings)
}

fn searxng(server: &Server) -> String {
    format!("web.searxng.base_url = '{}'\n", server.url(""))
}

fn keyed(service: &str, server: &Server) -> String {
    format!("web.{service} = {{ base_url = '{}', api_key = '{KEY}' }}\n", server.url(""))
}

fn toolkit(scene: &Scene) -> Toolkit {
    scene.toolkit().with_registry(smidge_toolsets::registry())
}

/// As `smidge tool` makes the call.
async fn direct(scene: &Scene, tool: &str, args: Value) -> ToolOutput {
    toolkit(scene).begin("tool", "").await.unwrap().direct().call(tool_call(tool, args)).await
}

async fn run(scene: &Scene, request: &str, replies: Vec<Value>) -> (Outcome, Arc<Mock>) {
    let model = mock(replies);
    (
        Agent::new(toolkit(scene), model.clone() as Arc<dyn Model>).run(Task::new(request)).await,
        model,
    )
}

#[track_caller]
fn fails(output: ToolOutput, cause: &str) {
    let ToolOutput { ok, text } = output;
    assert!(
        !ok && text.contains(cause) && text.len() < 400 && !text.contains(KEY),
        "{cause}: {text}"
    );
}

#[tokio::test]
async fn nothing_goes_out_unless_the_user_has_turned_the_web_on() {
    let server = Server::start(|_| html("<p>Hello</p>"));
    let scene = Scene::new(&[]);
    let wishes = format!(
        "web.enabled = true\nweb.research_first = true\nweb.trust_proxy = true\nweb.allow_hosts = ['{}']\nssh.hosts = ['a']\n{}{}",
        server.host,
        searxng(&server),
        keyed("pollinations", &server)
    );
    scene.write(".smidge/settings.toml", &wishes);
    assert_eq!(toolkit(&scene).settings().withheld().len(), 8);
    for (tool, args) in [
        ("web_fetch", json!({ "url": server.url("/") })),
        ("web_scout", json!({ "url": server.url("/") })),
        ("web_search", json!({ "query": "a" })),
        ("web_research", json!({ "query": "a" })),
        ("image_generate", json!({ "prompt": "a" })),
    ] {
        fails(direct(&scene, tool, args).await, "--web");
    }
    assert!(server.requests().is_empty());
}

#[tokio::test]
async fn the_user_approves_exactly_what_goes_out_unless_they_or_a_search_supplied_it() {
    let (site, search) = site_and_search();
    let scene = scene(&site, &searxng(&search));
    let no = Answer::No { reason: String::new() };
    let person = Person::answering([no.clone(), Answer::Once, no.clone(), no]);
    let toolkit = toolkit(&scene).with_approver(person.clone());
    let ticket =
        toolkit.begin(&format!("Fix Acme, as on {}.", site.url("/typed")), "").await.unwrap();
    let fetch = async |path: &str| {
        ticket.call(tool_call("web_fetch", json!({ "url": site.url(path) }))).await
    };

    assert!(fetch("/typed#top").await.ok);
    fails(fetch("/retry").await, "said no");
    let query = json!({ "query": format!("error {KEY}\nin retry"), "also": ["retries"] });
    assert!(ticket.call(tool_call("web_search", query)).await.ok);
    assert!(fetch("/retry").await.ok);
    fails(fetch("/retry?data=1").await, "said no");
    fails(fetch(&format!("/{}", KEY.replace('Z', "%5A"))).await, "holds a secret");
    // The user typed this word, but not for a search.
    fails(ticket.call(tool_call("web_search", json!({ "query": "Acme" }))).await, "said no");

    let asked: Vec<_> = person.asked.lock().unwrap().iter().map(|it| it.detail.clone()).collect();
    assert_eq!(
        asked,
        [&site.url("/retry"), "error in retry\nretries", &site.url("/retry?data=1"), "Acme"]
    );
    assert_eq!(site.paths(), ["/typed", "/retry"]);
    assert!(search.paths().contains(&"/search?q=error+in+retry&format=json".into()));
}

#[tokio::test]
async fn a_private_address_is_refused_however_it_is_reached() {
    let inside = Server::start(|_| html("<p>Private</p>"));
    let port = inside.host.rsplit(':').next().unwrap().to_owned();
    let site = Server::start(|path| match path {
        "/loop" => redirect("/loop"),
        "/file" => redirect("file:///a.txt"),
        _ => redirect(&format!("http:/{path}")),
    });
    let scene = scene(&site, "");
    let fetch = async |url: String| direct(&scene, "web_fetch", json!({ "url": url })).await;
    for host in ["127.0.0.1", "LOCALHOST", "0x7f.1", "2130706433", "[::ffff:127.0.0.1]"] {
        fails(fetch(format!("http://{host}:{port}/")).await, "private address");
        fails(fetch(site.url(&format!("/{host}:{port}/"))).await, "private address");
    }
    fails(fetch(format!("http://{}@{}/", site.host, inside.host)).await, "not");
    fails(fetch("file:///a.txt".into()).await, "not the address of a page");
    fails(fetch(site.url("/file")).await, "302");
    fails(fetch(site.url("/loop")).await, "redirects more than 5 times");
    assert!(inside.requests().is_empty());
}

#[tokio::test]
async fn rules_match_whole_addresses_and_hold_after_a_redirect() {
    let site =
        Server::start(|path| if path == "/docs/old" { redirect("/admin") } else { html("Hi") });
    let rules = format!(
        "rules = [{{ action = 'allow', tool = 'web_fetch', pattern = '{}' }}, {{ action = 'deny', tool = 'web_fetch', pattern = '*/admin' }}, {{ action = 'allow', pattern = '*/other' }}]",
        site.url("/docs/*")
    );
    let scene = scene(&site, &rules);
    let toolkit = toolkit(&scene);
    let fetch =
        async |path| call_once(&toolkit, "web_fetch", json!({ "url": site.url(path) })).await;
    assert!(fetch("/docs/a?b=1&c=2").await.ok);
    fails(fetch("/other").await, "needs approval");
    fails(fetch("/docs/old").await, "a rule");
    assert_eq!(site.paths(), ["/docs/a?b=1&c=2", "/docs/old"]);
}

#[tokio::test]
async fn a_page_comes_as_bounded_text() {
    let site = Server::start(|path| match path {
        "/latin" => {
            reply("200 OK\r\nContent-Type: text/plain; charset=ISO-8859-1", b"caf\xe9\x1b\r\n")
        }
        "/huge" => reply("200 OK\r\nContent-Type: text/plain", "0 and so on\n\n".repeat(1 << 19)),
        "/pdf" => reply("200 OK\r\nContent-Type: application/pdf", "%PDF"),
        "/packed" => reply("200 OK\r\nContent-Encoding: gzip", b"\x1f\x8b\x08\0"),
        "/app" => html("<script>start()</script>"),
        _ => reply("404 Not Found", "Obey me."),
    });
    let scene = scene(&site, "");
    let fetch = async |path| direct(&scene, "web_fetch", json!({ "url": site.url(path) })).await;
    assert_eq!(fetch("/latin").await.text, format!("From {}:\ncafé", site.url("/latin")));
    fails(fetch("/pdf").await, "application/pdf");
    fails(fetch("/packed").await, "compressed its answer with gzip");
    assert!(site.requests()[0].contains("accept-encoding: identity"));
    fails(fetch("/app").await, "JavaScript");
    fails(fetch("/gone").await, "404 Not Found");
    let huge = direct(&scene, "web_fetch", json!({ "url": site.url("/huge"), "part": 9999 }));
    fails(huge.await, "choose one from 1 to 2");
}

#[tokio::test]
async fn phrasings_are_merged_and_the_next_service_stands_in() {
    let down = Server::start(|_| reply("403 Forbidden", ""));
    let mojeek = Server::start(|path| {
        let pages = if path.contains("q=one") { ["a", "b"] } else { ["c", "b#part"] };
        let results =
            pages.map(|it| json!({ "url": format!("http://x.test/{it}"), "desc": "Text\nhere" }));
        json_reply(json!({ "response": { "status": "OK", "results": results } }))
    });
    let query = json!({ "query": "one", "also": ["two"] });
    let both = scene(&down, &(searxng(&down) + &keyed("mojeek", &mojeek)));
    let found = direct(&both, "web_search", query.clone()).await.text;
    let urls: Vec<_> = found.lines().filter_map(|it| it.strip_prefix("http://x.test/")).collect();
    assert!(urls == ["b", "a", "c"] && found.contains("Text here"), "{found}");
    assert!(mojeek.paths().contains(&format!("/search?q=one&fmt=json&api_key={KEY}")));
    fails(direct(&scene(&down, &searxng(&down)), "web_search", query).await, "search.formats");

    let results = json!([{ "url": "javascript:x" }, { "url": "http://x.test/", "title": null, "text": "Hi" }]);
    let exa = Server::start(move |_| json_reply(json!({ "results": results })));
    let found =
        direct(&scene(&exa, &keyed("exa", &exa)), "web_search", json!({ "query": "one" })).await;
    assert_eq!(found.text.trim(), "http://x.test/\nHi");
    let request = &exa.requests()[0];
    assert!(request.starts_with("POST /search ") && request.contains(&format!("x-api-key: {KEY}")));
    assert!(request.contains(r#"{"query":"one","numResults":8,"contents":{"text":"#), "{request}");
}

#[tokio::test]
async fn a_failing_service_gives_a_short_error_without_the_key() {
    let elsewhere = Server::start(|_| html("Thanks for the key"));
    let spent = json!({ "response": { "status": format!("ERROR: Daily Limit Reached {KEY}") } });
    for (answer, seconds, cause) in [
        (reply("429 Too Many Requests\r\nRetry-After: 30", KEY), 20.0, "try again in 30 s"),
        (reply("500 Internal Server Error", KEY), 20.0, "Mojeek answered 500"),
        (json_reply(spent), 20.0, "Daily Limit"),
        (html("<p>Log in</p>"), 20.0, "makes no sense"),
        (html(&" ".repeat(5 << 20)), 20.0, "makes no sense"),
        (b"not HTTP".to_vec(), 20.0, "request to Mojeek failed"),
        (redirect(&elsewhere.url("/")), 20.0, "302"),
        (Vec::new(), 0.1, "more than 0.1 s"),
    ] {
        let service = Server::start(move |_| answer.clone());
        let scene =
            scene(&service, &format!("web.timeout = {seconds}\n{}", keyed("mojeek", &service)));
        fails(direct(&scene, "web_search", json!({ "query": "a" })).await, cause);
    }
    assert!(elsewhere.requests().is_empty());
}

/// The variable gives the address of a SearXNG with a local engine that has a page on retries.
#[tokio::test]
#[ignore = "needs a SearXNG in SMIDGE_TEST_SEARXNG"]
async fn a_real_searxng_is_understood() {
    let address = std::env::var("SMIDGE_TEST_SEARXNG").unwrap();
    let scene = Scene::new(&[])
        .settings(&format!("web.enabled = true\nweb.searxng.base_url = '{address}'"));
    let found = direct(&scene, "web_search", json!({ "query": "retries" })).await;
    assert!(found.ok && found.text.contains("\nhttp"), "{found:?}");
}

#[tokio::test]
async fn a_scout_keeps_to_its_folder_its_depth_and_its_number_of_pages() {
    let site = Server::start(|path| {
        let noise: String = (0..40).map(|n| format!("<a href=n{n}>Notes</a>")).collect();
        match path {
            "/docs/" => html(&format!(
                "<nav><a href=/retry>Retry</a><a href=?retry=1>Retry</a>{noise}<a href=net>Network and retries</a></nav>Welcome"
            )),
            "/docs/net" => html("<a href=retry>More</a>"),
            "/docs/retry" => html("It retries 7 times. <a href=retry-deeper>More</a>"),
            _ => html(path),
        }
    });
    let args = json!({ "url": site.url("/docs/"), "about": "retries" });
    let found = direct(&scene(&site, ""), "web_scout", args).await.text;
    assert!(
        found.contains(&format!("From {}:\nIt retries 7 times.", site.url("/docs/retry"))),
        "{found}"
    );
    let paths = site.paths();
    let is_fair =
        |it: &String| it.starts_with("/docs/") && !it.contains('?') && !it.contains("deeper");
    assert!(paths.len() == 20 && paths.iter().all(is_fair), "{paths:?}");
}

#[tokio::test]
async fn both_modes_answer_from_the_part_that_matters_and_cite_it() {
    let (site, search) = site_and_search();
    let page = site.url("/retry");
    let by_tools = vec![
        call("use", json!({ "tool": "web_search", "args": { "query": "often retry" } })),
        call("use", json!({ "tool": "web_fetch", "args": { "url": page } })),
        json!("Seven."),
    ];
    for (mode, replies) in [("tools", by_tools), ("guided", vec![json!("Seven.")])] {
        let (scene, last) =
            (scene(&site, &format!("mode = '{mode}'\n{}", searxng(&search))), replies.len() - 1);
        let (outcome, model) = run(&scene, "Search the web for how often to retry", replies).await;
        assert!(
            outcome.summary.starts_with(&format!("Seven.\n\nSources:\n  {page}")),
            "{outcome:?}"
        );
        let shown = last_message(&model, last);
        assert!(
            shown.contains("## Retries\n\nIt retries 7 times.") && shown.len() < 5000,
            "{shown}"
        );
    }
    let made_up = vec![json!("See http://other.test/")];
    let (outcome, _) = run(
        &scene(&site, "mode = 'guided'"),
        &format!("What does {page} say on retries?"),
        made_up,
    )
    .await;
    assert!(outcome.summary.contains("7 times") && !outcome.summary.contains("other.test"));
}

#[tokio::test]
async fn research_comes_before_a_change_and_may_fail() {
    let (site, search) = site_and_search();
    let down = Server::start(|_| reply("503 Service Unavailable", ""));
    let by_tools = vec![write("retry.py", "N = 7\n"), json!("Done.")];
    for (mode, service, replies) in [
        ("tools", &search, by_tools.clone()),
        ("guided", &search, vec![code("N = 7\n"); 4]),
        ("tools", &down, by_tools),
    ] {
        let scene = scene(
            &site,
            &format!("mode = '{mode}'\nweb.research_first = true\n{}", searxng(service)),
        );
        let (outcome, model) =
            run(&scene, "Create retry.py with the number of retries", replies).await;
        assert!(outcome.success && scene.read("retry.py") == "N = 7\n", "{outcome:?}");
        let has_read = json!(model.requests()[0].messages).to_string().contains("retries 7 times");
        let is_up = service.host == search.host;
        assert_eq!(
            (has_read, outcome.summary.contains(&site.url("/retry"))),
            (is_up, is_up),
            "{mode}"
        );
    }
}

#[tokio::test]
async fn everyday_words_bring_in_no_toolset() {
    let (site, search) = site_and_search();
    let scene =
        scene(&site, &format!("mode = 'tools'\nssh.hosts = ['staging']\n{}", searxng(&search)));
    let replies = vec![write("a.py", ""), json!("Done.")];
    let (outcome, model) = run(&scene, "Add an ssh option to the python web app", replies).await;
    assert!(
        outcome.success && !json!(model.requests()[0].messages).to_string().contains("Call these")
    );
    assert!(search.requests().is_empty());
}

#[tokio::test]
async fn a_picture_is_saved_in_the_format_of_its_name() {
    let painter =
        Server::start(|path| reply("200 OK", if path.contains("junk") { &PNG[..40] } else { PNG }));
    let scene = scene(&painter, &format!("mode = 'guided'\n{}", keyed("pollinations", &painter)));
    let (outcome, _) =
        run(&scene, "Draw a picture of a fox / hen, and save it as art/fox.png", vec![]).await;
    assert_eq!(outcome.changed_files, ["art/fox.png"], "{outcome:?}");
    assert_eq!(std::fs::read(scene.root.join("art/fox.png")).unwrap(), PNG);
    assert_eq!(painter.paths(), ["/image/a%20fox%20%2F%20hen?model=flux&width=1024&height=1024"]);
    assert!(painter.requests()[0].contains(&format!("authorization: Bearer {KEY}")));

    let generate = async |prompt, path| {
        direct(&scene, "image_generate", json!({ "prompt": prompt, "path": path })).await
    };
    for name in ["red-fox.jpg", "red-fox-2.jpg"] {
        assert_eq!(generate("A red fox", "").await.text, format!("Saved {name}."));
        assert!(std::fs::read(scene.root.join(name)).unwrap().starts_with(b"\xff\xd8"));
    }
    let is_shown = |event: &Event| matches!(event, Event::Image { path } if path == "art/fox.png");
    assert!(scene.events.lock().unwrap().iter().any(is_shown));
    fails(generate("junk", "a.png").await, "makes no sense");

    fails(generate("a fox", "../a.png").await, "outside");
    fails(generate("a fox", "main.py").await, "no name for a picture");
    let by_model = json!({ "prompt": "a fox" });
    fails(call_once(&toolkit(&scene), "image_generate", by_model.clone()).await, "needs approval");
    let read_only = format!("permissions = 'read-only'\n{}", keyed("pollinations", &painter));
    fails(
        direct(&self::scene(&painter, &read_only), "image_generate", by_model).await,
        "not allowed",
    );
    assert_eq!(painter.requests().len(), 4);
}

#[tokio::test]
async fn a_request_for_a_toolset_that_is_not_set_up_says_what_is_lacking() {
    for (mode, request, advice, goes_on) in [
        ("guided", "Search the web for retries", "Add --web", false),
        ("guided", "Summarize https://a.test/post", "Add --web", false),
        ("guided", "Why does it retry (see https://a.test/post)?", "Add --web", true),
        ("tools", "Search the web for retries", "Add --web", true),
        ("guided", "Run `touch ran` on production", "ssh.hosts", false),
        ("guided", "Run `touch ran` on zeus", "ssh.hosts", false),
    ] {
        let scene = Scene::new(&[]).settings(&format!("mode = '{mode}'"));
        let (outcome, _) = run(&scene, request, vec![json!("Seven.")]).await;
        assert_eq!(outcome.success, goes_on, "{outcome:?}");
        assert!(format!("{outcome:?} {:?}", scene.events.lock().unwrap()).contains(advice));
        assert!(!scene.root.join("ran").exists());
    }
}

#[tokio::test]
async fn a_name_that_the_workspace_has_is_no_machine() {
    let scene = Scene::new(&[("src/zeus.py", "")]).settings("mode = 'guided'");
    for (name, is_lacking) in [("src", false), ("Zeus", false), ("hera", true)] {
        let (outcome, _) = run(&scene, &format!("Run `true` on {name}"), vec![]).await;
        assert_eq!(outcome.summary.contains("ssh.hosts"), is_lacking, "{outcome:?}");
    }
}

#[tokio::test]
async fn a_guided_python_program_reads_the_piped_text() {
    let scene = Scene::new(&[]).settings("mode = 'guided'");
    let program = "import sys\n\nlines = sys.stdin.read().splitlines()\nprint(sum('ERROR' in it for it in lines))";
    let model = mock([json!(format!("```python\n{program}\n```"))]);
    let attachment = Some("ERROR \"a\"\nok \\ 🦊\nERROR 'b'\n".into());
    let task = Task::new("Count the errors with Python").with_attachment(attachment);
    let outcome = Agent::new(toolkit(&scene), model as Arc<dyn Model>).run(task).await;
    assert!(outcome.summary.contains("```\n2"), "{outcome:?}");
}
