use std::io::{Read, Write};
use std::net::TcpListener;

use super::*;

fn at(url: &str, more: &str) -> Scene {
    Scene::new(&[])
        .settings(&format!("permissions = 'full'\n[databases.erp]\nurl = {url:?}\n{more}"))
}

#[tokio::test]
async fn a_server_that_requires_native_encryption_gives_an_error_and_no_crash() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let scene = at(&format!("oracle://apps:pw@{}/x", listener.local_addr().unwrap()), "");
    std::thread::spawn(move || {
        let (mut client, _) = listener.accept().unwrap();
        // An "accept" packet: its length, its type, the protocol's version and the demand.
        let mut accept = [0; 64];
        (accept[1], accept[4], accept[8], accept[9], accept[22]) = (64, 2, 1, 63, 0x10);
        client.write_all(&accept).unwrap();
        drop(client.read_to_end(&mut Vec::new()));
    });
    scene.fails("sql", "SELECT 1 FROM dual", "Native Network Encryption; use TLS").await;
}

/// The variable is the URL of an account that may create a table and a sequence.
#[tokio::test]
#[ignore = "needs an Oracle server in SMIDGE_TEST_ORACLE"]
async fn a_real_server() {
    let url = std::env::var("SMIDGE_TEST_ORACLE").unwrap();
    let (scene, name) =
        (at(&url, "write = true\nmax_rows = 2"), format!("SMIDGE_{}", std::process::id()));
    let write = async |query: String| {
        let output = scene.sql("sql_write", json!({ "query": query })).await;
        assert!(output.ok, "{output:?}");
    };
    write(format!("CREATE TABLE {name} (id NUMBER PRIMARY KEY, note CLOB, made DATE)")).await;
    write(format!("CREATE SEQUENCE {name}_NEXT")).await;
    write(format!("INSERT INTO {name} VALUES (-12345678901234567890.1, 'é', DATE '2024-02-29')"))
        .await;

    let query = format!("SELECT t.*, NULL AS nothing FROM {name} t");
    let row = "-12345678901234567890.1 | é | 2024-02-29T00:00:00 | NULL";
    assert_eq!(scene.rows(&query).await, format!("ID | NOTE | MADE | NOTHING\n{row}\n(1 row)"));
    assert!(scene.rows("SELECT object_name FROM all_objects").await.contains("(cut:"));
    scene.fails("sql_validate", &format!("SELECT gone FROM {name}"), "ORA-00904").await;
    scene.fails("sql_validate", &format!("DROP TABLE {name}"), "without running it").await;
    assert!(
        scene.sql("sql_explain", json!({ "query": query })).await.text.contains("TABLE ACCESS")
    );
    let schema = scene.sql("sql_schema", json!({ "search": name })).await.text;
    assert!(schema.contains("ID NUMBER PRIMARY KEY"), "{schema}");

    let careful = Scene::new(&[]).settings(&format!("[databases.erp]\nurl = {url:?}"));
    careful
        .fails("sql", &format!("SELECT {name}_NEXT.NEXTVAL FROM dual"), "not known to be pure")
        .await;
    careful.rows("SELECT NVL(UPPER(dummy), 'x') FROM dual").await;
    let endless = "SELECT COUNT(*) FROM all_objects a, all_objects b, all_objects c";
    at(&url, "timeout = 5").fails("sql", endless, "so it was stopped").await;
    write(format!("DROP SEQUENCE {name}_NEXT")).await;
    write(format!("DROP TABLE {name} PURGE")).await;
}
