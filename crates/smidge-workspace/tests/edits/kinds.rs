use std::path::Path;

use proptest::prelude::*;
use serde_json::{Value, json};
use smidge_workspace::edit::{self, Refusal};

const NOTEBOOK: &str = r#"{
 "cells": [
  {
   "cell_type": "code",
   "id": "a1",
   "outputs": [{"data": 1e-05}],
   "source": [
    "rate = 1\n",
    "print(rate)"
   ]
  },
  {
   "cell_type": "markdown",
   "id": "b2",
   "source": "Done"
  }
 ],
 "nbformat_minor": 5
}
"#;

fn edited(name: &str, file: &str, old: &str, new: &str) -> Result<String, Refusal> {
    let after =
        edit::change_as_shown(name.as_ref(), file.as_bytes(), |it| edit::replace(it, old, new))?;
    Ok(String::from_utf8(after).unwrap())
}

#[test]
fn an_edit_of_a_cell_leaves_every_other_byte() {
    let shown = "# %% cell 1 [code]\nrate = 1\nprint(rate)\n# %% cell 2 [markdown]\nDone\n";
    for ending in ["\n", "\r\n"] {
        let file = NOTEBOOK.replace('\n', ending);
        assert_eq!(edit::shown("a.ipynb".as_ref(), file.as_bytes()), shown);
        let expected = file
            .replace(r#""rate = 1\n","#, &format!(r#""rate = \"é\"\n",{ending}    "x = 2\n","#));
        assert_eq!(edited("a.ipynb", &file, "rate = 1", "rate = \"é\"\nx = 2"), Ok(expected));
    }
}

#[test]
fn cells_are_added_and_removed_by_their_headings() {
    let after = edited("a.ipynb", NOTEBOOK, "# %% cell 2 [markdown]\nDone", "# %% new [code]\nf()")
        .unwrap();
    let mut cells = serde_json::from_str::<Value>(&after).unwrap()["cells"].take();
    assert_eq!(cells[1]["id"].take().as_str().unwrap().len(), 8);
    let new = json!({ "cell_type": "code", "execution_count": null, "id": null, "metadata": {}, "outputs": [], "source": ["f()"] });
    assert_eq!((&cells[0]["id"], &cells[1], &cells[2]), (&json!("a1"), &new, &Value::Null));
    assert_eq!(edited("a.ipynb", NOTEBOOK, "# %% cell 1 [code]\n", ""), Err(Refusal::NotCells));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]
    #[test]
    fn written_cells_read_back(sources in prop::collection::vec("[a-c\"\\\\\n é#%]{0,20}", 1..4)) {
        let text: String = (1..).zip(&sources).map(|(at, it)| format!("# %% cell {at} [code]\n{it}\n")).collect();
        let path = Path::new("a.ipynb");
        let bytes = edit::write_as_shown(path, None, &text).unwrap();
        prop_assert_eq!(edit::shown(path, &bytes), text);
    }
}

#[test]
fn only_a_recipe_gets_a_tab() {
    let others =
        "ifndef X\n  CC=gcc\nendif\ndefine H\nUse:\n  make\nendef\nB ::= x:y\n  C=1\nbuild:";
    let new = &format!("clean:\n    rm a \\\n      b\n  rm c\n{others}");
    let expected = format!("clean:\n\trm a \\\n      b\n\trm c\n{others}\n");
    assert_eq!(edited("Makefile", "build:\n", "build:", new).unwrap(), expected);
    assert_eq!(edited("a.yaml", "build:\n", "build:", new).unwrap(), format!("{new}\n"));
}

#[test]
fn a_declared_encoding_is_read_and_written() {
    for (declaration, encoding, word) in [
        ("#!/bin/python\n# -*- coding: gbk -*-", encoding_rs::GBK, "加法"),
        ("# encoding: Shift_JIS", encoding_rs::SHIFT_JIS, "表示"),
        ("<?xml version='1.0' encoding='windows-1251'?>", encoding_rs::WINDOWS_1251, "сумма"),
    ] {
        let [plain, once, twice] = ["x", word, &word.repeat(2)]
            .map(|text| encoding.encode(&format!("{declaration}\n= {text}\n")).0.into_owned());
        assert_eq!(edit::replace(&plain, "= x", &format!("= {word}")).unwrap(), once);
        assert_eq!(edit::replace(&once, word, &word.repeat(2)).unwrap(), twice);
        assert!(!edit::is_guessed(&once) && edit::is_guessed(&encoding.encode(word).0));
    }
    assert_eq!(edit::decode("# coding: gbk\né".as_bytes()), "# coding: gbk\né");
}

#[test]
fn outputs_stay_with_their_code_when_cells_are_numbered_anew() {
    let after = edited(
        "a.ipynb",
        NOTEBOOK,
        "# %% cell 1 [code]",
        "# %% cell 1 [code]\nz = 0\n# %% cell 2 [code]",
    );
    let cells = serde_json::from_str::<Value>(&after.unwrap()).unwrap()["cells"].take();
    assert_eq!(
        [&cells[0]["outputs"], &cells[1]["id"], &cells[2]["id"]],
        [&json!([]), &json!("a1"), &json!("b2")]
    );
    assert_eq!(edited("a.ipynb", NOTEBOOK, "Done", "Done\n# %% [code]\nx"), Err(Refusal::NotCells));
}

#[test]
fn a_file_is_written_as_its_new_text_declares() {
    for (old, new) in [
        ("<meta charset='iso-8859-1'>", "<meta charset='utf-8'>é"),
        ("x = `<meta charset='gbk'>`", "x = `<meta charset='gbk'>é`"),
        ("// Output encoding: latin1\n", "// Output encoding: latin1\né"),
    ] {
        assert_eq!(edit::overwrite(Some(old.as_bytes()), new).unwrap(), new.as_bytes());
    }
    assert_eq!(
        edit::overwrite(None, "# coding: sjis\n¥"),
        Err(Refusal::Unencodable { character: '¥' })
    );
}
