use smidge_agent::{Agent, Model, Outcome, Task};
use smidge_model::Mock;
use smidge_protocol::Answer;

use super::*;

/// As [`shop`], in this `mode`.
fn shop_in(mode: &str, more: &str) -> Scene {
    shop("").settings(&format!("mode = '{mode}'\n[databases.shop]\nurl = 'sqlite:shop.db'\n{more}"))
}

async fn ask(toolkit: Toolkit, request: &str, replies: &[&str]) -> (Outcome, Arc<Mock>) {
    let model = mock(replies.iter().map(|reply| json!(reply)));
    (Agent::new(toolkit, model.clone() as Arc<dyn Model>).run(Task::new(request)).await, model)
}

/// All that the model was sent in its request number `index`.
fn prompt(model: &Mock, index: usize) -> String {
    format!("{:?}", model.requests()[index].messages)
}

#[tokio::test]
async fn a_question_is_answered_with_the_databases_rows_after_its_errors_are_shown() {
    let scene = shop_in("guided", "write = true");
    let replies = [
        "SELECT state FROM orders",
        "DELETE FROM orders",
        "```sql\nSELECT count(*) AS n FROM orders WHERE status = 'open';\n```\nThere are 7.",
    ];
    let (outcome, model) = ask(scene.sql_toolkit(), "How many orders are open?", &replies).await;
    let answer = "From shop:\n```\nSELECT count(*) AS n FROM orders WHERE status = 'open'\n\nn\n2\n(1 row)\n```";
    assert!(outcome.success && outcome.summary.starts_with(answer), "{outcome:?}");
    assert!(prompt(&model, 0).contains("status TEXT -- such as 'open', 'paid'"));
    assert!(prompt(&model, 1).contains("no such column: state"));
    assert_eq!(model.requests().len(), 3);
}

#[tokio::test]
async fn it_gives_up_with_the_last_error() {
    let toolkit = shop_in("guided", "");
    let (outcome, _) =
        ask(toolkit.sql_toolkit(), "List the orders", &["SELECT x FROM orders"; 9]).await;
    assert!(!outcome.success && outcome.summary.contains("no such column: x"), "{outcome:?}");
}

#[tokio::test]
async fn the_users_own_query_needs_no_model_and_an_answer_can_be_saved() {
    let scene = shop_in("guided", "");
    let (outcome, model) = ask(scene.sql_toolkit(), "SELECT '```' AS fence", &[]).await;
    assert!(outcome.summary.contains("fence\n```\n(1 row)\n````") && model.requests().is_empty());
    let request = "List the paid orders and save them to out/paid.csv";
    ask(scene.sql_toolkit(), request, &["SELECT id FROM orders WHERE status = 'paid'"]).await;
    assert_eq!(scene.read("out/paid.csv"), "\"id\"\n3\n");
}

#[tokio::test]
async fn a_change_needs_the_setting_and_approval() {
    let request = "Delete the paid orders from the shop database";
    let delete = ["DELETE FROM orders WHERE status = 'paid'"];
    let (outcome, _) = ask(shop_in("guided", "").sql_toolkit(), request, &delete).await;
    assert!(!outcome.success && outcome.summary.contains("shop is read-only"), "{outcome:?}");
    let scene = shop_in("guided", "write = true");
    assert!(!ask(scene.sql_toolkit(), request, &delete).await.0.success);
    let toolkit = scene.sql_toolkit().with_approver(Person::answering([Answer::Once]));
    assert!(ask(toolkit, request, &delete).await.0.summary.contains("Committed: 1 row affected."));
}

#[tokio::test]
async fn among_several_databases_the_tables_decide_or_else_the_user() {
    let scene = shop_in("guided", "[databases.staff]\nurl = 'sqlite:staff.db'");
    let staff = rusqlite::Connection::open(scene.root.join("staff.db")).unwrap();
    staff.execute_batch("CREATE TABLE people (id); CREATE TABLE orders (id)").unwrap();
    let summary = async |request| ask(scene.sql_toolkit(), request, &["SELECT 1"]).await.0.summary;
    assert!(summary("How many people are there?").await.starts_with("From staff:"));
    assert!(summary("How many orders are there?").await.contains("name one of shop, staff"));
    assert!(summary("In shop, how many orders are there?").await.starts_with("From shop:"));
    assert!(!summary("Show disk usage").await.contains("From "));
}

#[tokio::test]
async fn a_question_beside_piped_text_is_about_that_unless_it_names_the_database() {
    let scene = shop_in("guided", "");
    for (request, is_for_shop) in
        [("How many orders are there?", false), ("In shop, how many orders have these ids?", true)]
    {
        let model = mock([json!("SELECT 1")]);
        let task = Task::new(request).with_attachment("order 4711".to_owned());
        let outcome =
            Agent::new(scene.sql_toolkit(), model.clone() as Arc<dyn Model>).run(task).await;
        assert_eq!(outcome.summary.starts_with("From shop:"), is_for_shop, "{outcome:?}");
        assert!(prompt(&model, 0).contains("order 4711"));
    }
}

#[tokio::test]
async fn the_model_says_in_any_language_whether_a_request_is_for_rows() {
    for (kind, errand, is_for_shop) in
        [("question", "read", true), ("question", "code", false), ("feature", "read", false)]
    {
        let scene = shop_in("guided", "");
        let model = mock([
            side("kind", kind),
            side("toolset", "database"),
            side("sql", errand),
            json!("SELECT 1"),
        ]);
        let task = Task::new("Wie viele orders sind offen?");
        let outcome = Agent::new(scene.sql_toolkit(), model as Arc<dyn Model>).run(task).await;
        assert_eq!(outcome.summary.starts_with("From shop:"), is_for_shop, "{outcome:?}");
    }
}

#[tokio::test]
async fn the_e_business_suite_guide_comes_with_its_questions_only() {
    let request = "show open POs for this vendor";
    let scene = shop_in("tools", "");
    let (_, model) = ask(scene.sql_toolkit(), request, &["Done."]).await;
    let sent = prompt(&model, 0);
    assert!(
        ["sql_schema(", "shop (SQLite, read-only)", "po_headers_all", "org_id"]
            .iter()
            .all(|it| sent.contains(it))
    );
    let (_, model) = ask(scene.sql_toolkit(), "How many orders are open?", &["Done."]).await;
    assert!(prompt(&model, 0).contains("sql_schema(") && !prompt(&model, 0).contains("org_id"));

    // In guided mode it also takes a database that has the suite's tables.
    let scene = shop_in("guided", "");
    let (_, model) = ask(scene.sql_toolkit(), "List the purchase orders", &["SELECT 1"]).await;
    assert!(!prompt(&model, 0).contains("org_id"));
    let filler: String = (0..150).map(|n| format!("attribute{n}, ")).collect();
    scene
        .execute(&format!("CREATE TABLE PO_HEADERS_ALL ({filler} org_id, closed_code, vendor_id)"));
    let (_, model) = ask(scene.sql_toolkit(), request, &["SELECT 1"]).await;
    let sent = prompt(&model, 0);
    assert!(sent.contains("  closed_code,") && sent.contains("and 133 more columns"), "{sent}");
    assert!(sent.contains("every operating unit") && !sent.contains("gl_je_lines"), "{sent}");
}

#[tokio::test]
async fn the_tool_loop_reaches_the_tools_through_use() {
    let args = json!({ "database": "shop", "query": "SELECT count(*) AS n FROM orders" });
    let model = mock([call("use", json!({ "tool": "sql", "args": args })), json!("Three.")]);
    let scene = shop_in("tools", "");
    let agent = Agent::new(scene.sql_toolkit(), model.clone() as Arc<dyn Model>);
    assert!({ agent }.run(Task::new("How many orders are there?")).await.success);
    assert!(last_message(&model, 1).ends_with("n\n3\n(1 row)"));
}
