use smidge_protocol::Answer;
use smidge_workspace::history::Which;

use super::*;

const ENDLESS: &str = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)";

#[tokio::test]
async fn values_keep_apart_what_the_database_keeps_apart() {
    let scene = shop("");
    assert_eq!(scene.rows("SELECT name FROM customers").await, "name\nAnn\n\"\"\nNULL\n(3 rows)");
    let query = "SELECT 'NULL' a, 'x | y' || char(10, 27) b, 9007199254740993 c, 0.1 d, x'00ff' e";
    let row = r#""NULL" | "x | y\n\u001b" | 9007199254740993 | 0.1 | \x00ff"#;
    assert_eq!(scene.rows(query).await, format!("a | b | c | d | e\n{row}\n(1 row)"));
    scene.fails("sql", r#"SELECT "nmae" FROM customers"#, "no such column").await;
}

#[tokio::test]
async fn rows_cells_and_time_are_capped_and_it_says_so() {
    let scene = shop("max_rows = 3");
    assert!(scene.rows("SELECT id FROM orders").await.ends_with("(3 rows)"));
    let cut = scene.rows(&format!("{ENDLESS} SELECT i FROM n")).await;
    assert!(cut.starts_with("i\n1\n2\n3\n(cut: only the first 3 rows of more;"), "{cut}");
    let long = scene.rows("SELECT printf('%.*c', 5000000, 'x') AS long").await;
    assert!(long.len() < 13_000 && long.ends_with("x...[cut]\n(1 row)"));
    scene.fails("sql", "SELECT zeroblob(900000000)", "too big").await;

    let wide = format!("{ENDLESS} SELECT printf('%.*c', 190, 'x') FROM n LIMIT 900");
    assert!(shop("max_rows = 1000").rows(&wide).await.contains(" of 900 rows;"));

    let scene = shop("timeout = 0.5");
    let endless = format!("{ENDLESS} SELECT count(*) FROM n, orders");
    scene.fails("sql", &endless, " 500ms").await;
    // A query that still ran would hold its lock.
    scene.execute("DELETE FROM orders");
}

#[tokio::test]
async fn a_secret_in_a_cell_is_redacted_before_the_cell_is_cut() {
    let scene = shop("");
    scene.write(".env", "API_TOKEN=zq8Xv2Lm9Rt4Wn7Kp3Yd");
    let cell = "printf('%.*c', 190, '.') || 'zq8Xv2L' || 'm9Rt4Wn7Kp3Yd'";
    let rows = scene.rows(&format!("{ENDLESS} SELECT {cell} AS c FROM n LIMIT 90")).await;
    assert!(rows.contains("[cut]") && !rows.contains("zq8"), "{rows}");
}

#[tokio::test]
async fn nothing_writes_by_default() {
    let scene = shop("");
    let before = std::fs::read(scene.root.join("shop.db")).unwrap();
    for tool in ["sql", "sql_write", "sql_validate", "sql_explain"] {
        scene.fails(tool, "DELETE FROM orders", "shop is read-only").await;
        scene.fails(tool, "SELECT 1; DROP TABLE lines", "several statements").await;
        scene.fails(tool, "ATTACH 'new.db' AS new", "ATTACH statements are not run").await;
    }
    scene.fails("sql", "SELECT load_extension('x')", "not known to be pure").await;
    assert_eq!(std::fs::read(scene.root.join("shop.db")).unwrap(), before);
}

#[tokio::test]
async fn a_write_needs_the_setting_and_approval_and_is_all_or_nothing() {
    let scene = shop("write = true");
    let delete = "DELETE FROM orders WHERE status = 'open'";
    scene.fails("sql", delete, "use sql_write").await;
    scene.fails("sql_write", delete, "needs approval").await;
    assert_eq!(scene.sql("sql_validate", json!({ "query": delete })).await.text, "Valid.");

    let person = Person::answering([Answer::Once, Answer::Once]);
    let half = "INSERT OR FAIL INTO orders (id) VALUES (9), (1)";
    assert!(!scene.asking(&person, "sql_write", half).await.ok);
    let done = scene.asking(&person, "sql_write", delete).await.text;
    assert!(done.ends_with("Committed: 2 rows affected."), "{done}");
    assert!(person.asked.lock().unwrap()[1].detail.contains(delete));
    assert_eq!(scene.rows("SELECT id FROM orders").await, "id\n3\n(1 row)");
}

#[tokio::test]
async fn a_wrong_connection_is_an_error_that_creates_nothing() {
    let scene = Scene::new(&[("notes.db", "not a database, though long enough to have a header")]);
    scene.fails("sql", "SELECT 1", "name no database").await;
    scene.write(".smidge/settings.toml", "[databases.own]\nurl = 'sqlite:notes.db'");
    scene.fails("sql", "SELECT 1", "smidge config trust").await;

    let scene = scene.settings("[databases.a]\nurl = 'sqlite:notes.db'");
    scene.fails("sql", "SELECT * FROM t", "correct its `url`").await;
    scene.fails("sql", "pragma table_info(t)", "SELECT * FROM pragma_table_info(").await;
    let scene = scene.settings("[databases.a]\nurl = 'mysql://db'");
    scene.fails("sql", "SELECT 1", "`url` must be").await;
    let scene =
        scene.settings("permissions = 'full'\n[databases.a]\nurl = 'sqlite:gone.db'\nwrite = true");
    scene.fails("sql_write", "CREATE TABLE t (a)", "there is no file at").await;
    assert_eq!(scene.read("gone.db"), "(missing)");
    let other = scene.sql("sql", json!({ "database": "b", "query": "SELECT 1" })).await.text;
    assert_eq!(other, "there is no database called `b`\nhint: name one of a");
}

#[tokio::test]
async fn csv_has_every_row_keeps_text_as_text_and_can_be_undone() {
    let scene = shop("max_rows = 1");
    scene.write("out.csv", "earlier");
    let query = r#"SELECT -5 AS "=n", '=1+1' a, ' @x' b, '-12.50' c, '-1+1' d, 'say "hi",' || char(10) e, name
        FROM customers WHERE id > 1"#;
    let toolkit = scene.sql_toolkit();
    let saved = call_once(&toolkit, "sql", json!({ "query": query, "save": "out.csv" })).await;
    assert!(saved.text.ends_with("Saved 2 rows to out.csv"), "{saved:?}");
    let row = "-5,\"'=1+1\",\"' @x\",\"-12.50\",\"'-1+1\",\"say \"\"hi\"\",\n\",";
    let header = r#""'=n","a","b","c","d","e","name""#;
    assert_eq!(scene.read("out.csv"), format!("{header}\n{row}\"\"\n{row}\n"));
    toolkit.history().undo(Which::Latest, false).unwrap();
    assert_eq!(scene.read("out.csv"), "earlier");

    for (query, path, cause) in [
        ("SELECT 1", "../out.csv", "outside"),
        ("SELECT 1", "shop.db", "only as CSV"),
        ("SELECT printf('%.*c', 2000000, 'x')", "out.csv", "nothing was saved"),
    ] {
        let refused = scene.sql("sql", json!({ "query": query, "save": path })).await;
        assert!(!refused.ok && refused.text.contains(cause), "{refused:?}");
    }
}

#[tokio::test]
async fn tables_are_found_among_many_with_those_that_join_them() {
    let scene = shop("");
    let filler = |n| format!("CREATE TABLE customer_stats_{n} (customer_id, product_id, day);");
    scene.execute(&format!("BEGIN; {} COMMIT", (0..300).map(filler).collect::<String>()));
    scene.execute(
        r#"CREATE TABLE "group" ("a b"); CREATE VIEW old_customers AS SELECT * FROM gone"#,
    );
    let schema =
        async |search: &str| scene.sql("sql_schema", json!({ "search": search })).await.text;

    let found = schema("Which customers bought the most products?").await;
    for table in ["customers", "products", "lines", "orders"] {
        assert!(found.contains(&format!("CREATE TABLE {table} (")), "{table}: {found}");
    }
    assert!(!found.contains("TABLE customer_stats"), "{found}");
    assert!(schema("stats of orders").await.contains("TABLE customer_stats_"));
    let orders = "CREATE TABLE orders (\n  id INTEGER PRIMARY KEY,\n  \
        customer_id INTEGER REFERENCES customers(id),\n  status TEXT -- such as 'open', 'paid'\n);";
    assert_eq!(schema("ORDERS").await, orders);
    assert_eq!(schema("group").await, "CREATE TABLE \"group\" (\n  \"a b\"\n);");
    assert!(schema("old_customers").await.contains("cannot be read: no such table"));
    assert!(schema("zebra").await.starts_with("No table matches"));
    assert_eq!(schema("").await.lines().count(), 306);

    let hidden = shop("[[rules]]\naction = 'deny'\ntool = 'sql'");
    assert!(!hidden.sql("sql_schema", json!({ "search": "orders" })).await.text.contains("paid"));
}

#[tokio::test]
async fn validating_and_explaining_do_not_run_the_query() {
    let (scene, args) =
        (shop(""), json!({ "query": format!("{ENDLESS} SELECT max(i) AS last FROM n") }));
    assert_eq!(scene.sql("sql_validate", args.clone()).await.text, "Valid. Its columns: last");
    assert!(scene.sql("sql_explain", args).await.text.contains("\n  RECURSIVE STEP\n    SCAN n"));
    scene.fails("sql_validate", "SELECT total FROM orders", "no such column: total\nhint").await;
}

#[tokio::test]
async fn sqlite_is_built_to_read_a_large_schema_in_linear_time() {
    let query = "SELECT sqlite_compileoption_used('MALLOC_SOFT_LIMIT=0') AS is_set";
    assert_eq!(shop("").rows(query).await, "is_set\n1\n(1 row)");
}
