use std::collections::BTreeMap;
use std::str::FromStr;

use crate::line;

pub struct Settings {
    values: BTreeMap<String, String>,
}

impl Settings {
    /// Where a key is given twice, the later value wins.
    pub fn parse(text: &str) -> Self {
        let mut values = BTreeMap::new();
        for (key, value) in text.lines().filter_map(line::split) {
            values.insert(key.to_owned(), value.to_owned());
        }
        Self { values }
    }

    pub fn get<T: FromStr>(&self, key: &str) -> Option<T> {
        self.values.get(key)?.parse().ok()
    }

    /// The keys, in alphabetical order.
    pub fn keys(&self) -> Vec<&str> {
        self.values.keys().map(String::as_str).collect()
    }
}
