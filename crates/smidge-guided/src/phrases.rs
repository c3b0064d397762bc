//! Set phrases that guided mode carries out without a model's help. They choose a step, and grant nothing.

use regex::regex;
use smidge_tools::mentions;

/// Whether `request` asks only to take back what was just done.
pub fn asks_for_undo(request: &str) -> bool {
    mentions(request, &["undo", "revert", "back"])
        && regex!(
            r"(?xi)^(no\W+)?(please\s+|(can|could)\s+you\s+)?
                ( (undo|revert|roll\s*back) (\s+(it|that|this|everything|what\s+you\s+(just\s+)?did
                    | (the|that|this|these|those|your|my)\s+((last|latest|previous)\s+)?(changes?|edits?|fix|request)))?
                | (take|put|change|roll)\s+(it|that|this)\s+back ) (,?\s+please)?\W*$"
        )
        .is_match(request.trim())
}

/// Whether `request` asks only for a run of the whole test suite.
pub(crate) fn asks_for_test_run(request: &str) -> bool {
    regex!(r"(?i)^(please\s+|now\s+)?(re-?)?run\s+(all\s+)?((the|my|our)\s+)?(tests|test\s+suite)(\s+again)?\W*$")
        .is_match(request.trim())
}

/// The old and new names in "rename a to b and c to d".
pub(crate) fn renames(request: &str) -> Vec<(&str, &str)> {
    let Some(order) = regex!(r"(?i)\brenam(?:e|ing) .*").find(request) else { return Vec::new() };
    let pair = regex!(
        r"(?x) (?:[Rr]enam(?:e|ing)|and|,)\ (?:(?:the|function|method|class|module|field|constant|variable|type|file)\ )*
            `?(?:\w+(?:\.|::|/))*?([A-Za-z_]\w*)(?:\.(?:py|rs|[jt]s))?(?:\(\))?`?
            \ (?:(?:function|method|class|field)\ )?(?:in\ \S+\ )?(?:to|as|->)
            \ `?(?:\w+(?:\.|::|/))*?([A-Za-z_]\w*)(?:\.(?:py|rs|[jt]s))?(?:$|[^\w.:/]|[.:](?:\ |$))"
    );
    // A pair's match takes in the comma that the next one starts with.
    let find = |at| pair.captures_at(order.as_str(), at);
    let pairs = std::iter::successors(find(0), |last| find(last.get(2)?.end()));
    pairs.filter_map(|pair| Some((pair.get(1)?.as_str(), pair.get(2)?.as_str()))).collect()
}

#[test]
fn each_pair_of_a_rename_is_found() {
    assert_eq!(
        renames("Please rename the function `cart.total()` to `amount()`."),
        [("total", "amount")]
    );
    assert_eq!(renames("Rename net to gross, total to sum"), [("net", "gross"), ("total", "sum")]);
    assert_eq!(renames("Add one to two"), []);
}
