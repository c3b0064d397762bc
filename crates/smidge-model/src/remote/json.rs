//! Helpers for the JSON that goes to servers and comes from them.

use serde_json::Value;
use sha2::{Digest, Sha256};

/// Whatever is absent or of another type counts as empty.
pub(crate) trait Lenient {
    fn text(&self) -> &str;
    fn items(&self) -> &[Value];
    /// A number above zero, and small enough to add up. Cohere writes its counts as floats.
    fn size(&self) -> Option<usize>;
    /// Adds to a string.
    fn append(&mut self, piece: &str);
    /// Adds to a list.
    fn push(&mut self, item: Value);

    fn count(&self) -> usize {
        self.size().unwrap_or_default()
    }

    /// Whether a list holds `word`.
    fn lists(&self, word: &str) -> bool {
        self.items().iter().any(|item| item == word)
    }
}

impl Lenient for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn size(&self) -> Option<usize> {
        self.as_f64().map(|number| number as u32 as usize).filter(|&number| number > 0)
    }

    fn append(&mut self, piece: &str) {
        match self {
            Value::String(text) => text.push_str(piece),
            other => *other = piece.into(),
        }
    }

    fn push(&mut self, item: Value) {
        match self {
            Value::Array(items) => items.push(item),
            other => *other = vec![item].into(),
        }
    }
}

/// Leaves out null and empty members of a body, which strict servers refuse.
pub(super) fn without_blanks(mut object: Value) -> Value {
    if let Some(members) = object.as_object_mut() {
        members.retain(|_, value| !value.is_null() && !value.as_array().is_some_and(Vec::is_empty));
    }
    object
}

/// The temperature within a service's range, without the digits that widening an `f32` adds.
pub(super) fn temperature(wanted: Option<f32>, highest: f64) -> Option<f64> {
    wanted.map(|wanted| ((f64::from(wanted) * 1000.0).round() / 1000.0).clamp(0.0, highest))
}

/// The entry of a list of models whose `key` is `name`, or null.
pub(super) fn listed<'a>(models: &'a Value, key: &str, name: &str) -> &'a Value {
    models.items().iter().find(|model| model[key] == name).unwrap_or(&Value::Null)
}

/// A short name for a series of values, which is the same in every run.
pub(super) struct Fingerprint(Sha256);

impl Fingerprint {
    pub(super) fn of(value: &Value) -> Self {
        Self(Sha256::new_with_prefix(value.to_string()))
    }

    pub(super) fn add(&mut self, value: &Value) {
        self.0.update(value.to_string());
    }

    pub(super) fn finish(&self) -> String {
        self.0.clone().finalize()[..8].iter().map(|byte| format!("{byte:02x}")).collect()
    }
}
