//! The same slip is often made twice.

use smidge_workspace::Change;

/// The bytes on either side of an edit that another place must share, the most first.
const LIKENESS: [usize; 2] = [24, 4];
const MAX_EDIT_BYTES: usize = 80;
const MAX_PLACES: usize = 5;

/// A short `change`, made at the few other places in its file that look the same, too.
pub(super) fn echo(change: &Change) -> Option<Change> {
    let [old, new] = change.texts();
    let same =
        |pairs: &mut dyn Iterator<Item = (u8, u8)>| pairs.take_while(|(a, b)| a == b).count();
    let start = old.floor_char_boundary(same(&mut old.bytes().zip(new.bytes())));
    let tail = same(&mut old[start..].bytes().rev().zip(new[start..].bytes().rev()));
    let end = old.ceil_char_boundary(old.len() - tail);
    let written = &new[start..new.len() - (old.len() - end)];
    if (end - start).max(written.len()) > MAX_EDIT_BYTES
        || change.before.as_deref() != Some(old.as_bytes())
    {
        return None;
    }
    let after = LIKENESS.into_iter().find_map(|reach| {
        let left =
            old[old.floor_char_boundary(start.saturating_sub(reach))..start].rsplit('\n').next()?;
        let right = old[end..old.ceil_char_boundary(end + reach)].split('\n').next()?;
        let place = format!("{left}{}{right}", &old[start..end]);
        let is_telling = place.trim().len() >= LIKENESS[1];
        (is_telling && (2..=MAX_PLACES).contains(&old.matches(&place).count()))
            .then(|| old.replace(&place, &format!("{left}{written}{right}")))
    })?;
    Some(Change { after: Some(after.into()), ..change.clone() })
}

#[test]
fn an_edit_is_made_where_the_code_is_most_alike() {
    let echoed = |old: &str, from, to| {
        let after = Some(old.replacen(from, to, 1).into());
        let change = Change { path: "a.py".into(), before: Some(old.into()), after };
        echo(&change).map(|it| String::from_utf8(it.after.unwrap()).unwrap())
    };
    let twice = "a = size(é) > 1\nb = size(é) > 1\nc = size(é) > 2\n";
    assert_eq!(echoed(twice, ">", ">="), Some(twice.replace("> 1", ">= 1")));
    assert_eq!(echoed(twice, "é) > 1", "è) > 1"), Some(twice.replace('é', "è")));
    assert_eq!(echoed(twice, "> 2", "> 3"), None);
    assert_eq!(echoed(&twice.repeat(9), ">", ">="), None);
}
