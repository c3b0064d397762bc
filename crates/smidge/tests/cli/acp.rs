//! `smidge acp`, with the protocol's own TypeScript SDK as the editor.

use std::process::Command;

#[test]
fn an_editor_built_on_the_official_sdk_is_served() {
    if crate::needs::variable("SMIDGE_TEST_ACP_SDK").is_none() {
        return;
    }
    let ran = Command::new("node")
        .args(["--test", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/acp/acp.test.mjs")])
        .env("SMIDGE", env!("CARGO_BIN_EXE_smidge"))
        .output()
        .unwrap();
    assert!(
        ran.status.success(),
        "{}",
        String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat())
    );
}
