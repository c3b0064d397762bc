//! Which arguments can be dropped from a call whose tool has no such parameter.
//!
//! An unknown one may say where or how to act, as `cwd` and `append` do, so it has to be known to
//! be idle.

use serde_json::Value;

use super::names::{lists, squashed};

/// These are addressed to the reader.
const REMARKS: &str = "description explanation reason reasoning rationale justification why \
    thought thoughts thinking purpose intent goal summary title comment note notes instruction \
    instructions message callid toolcallid language lang linecount";
/// These bound time and output, which every tool does by itself.
const BOUNDS: &str = "timeoutms limit headlimit maxresults maxlines maxbytes maxoutput maxoutputtokens depth maxdepth";
/// Values that ask for nothing, once squashed.
const OFF: &str = "false no none null";
/// Keys whose idle values are others.
const IDLE_VALUES: [(&str, &str); 4] = [
    ("overwrite casesensitive regex isregex wait blocking", "true"),
    ("recursive createdirs createdirectories requiresapproval", "true false"),
    ("mode", "w write overwrite"),
    ("encoding", "utf8"),
];

pub(super) fn is_idle(key: &str, value: &Value) -> bool {
    let key = squashed(key);
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let values = IDLE_VALUES.iter().find(|(keys, _)| lists(keys, &key));
    let is_place =
        ["cwd", "dir", "directory", "folder", "path"].iter().any(|end| key.ends_with(end));
    lists(REMARKS, &key)
        || (lists(BOUNDS, &key) && text.starts_with(char::is_numeric))
        || ["", ".", "./", "[]", "{}"].contains(&text.trim())
        || (!is_place && lists(values.map_or(OFF, |(_, values)| values), &squashed(&text)))
}
