//! What sort of edit a request is for, where that decides the steps.

use smidge_protocol::Problem;
use smidge_tools::{Ticket, find_quote};

use crate::QUESTIONS;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Shape {
    #[default]
    Other,
    /// Old and new names.
    Renames(Vec<(String, String)>),
    NewFunction(String),
    NewTest,
    /// With its path, if the request gives one.
    NewFile(Option<String>),
    /// A definition is to change, and its callers with it.
    WithCallers(String),
    /// A file is to be moved or deleted as it is.
    WholeFile,
}

impl Shape {
    pub async fn of(ticket: &Ticket<'_>) -> Result<Self, Problem> {
        Ok(Self::parse(&ticket.reading(&QUESTIONS["shape"]).await?, ticket.request()))
    }

    /// Names that `request` does not have are the model's inventions, and count for nothing.
    fn parse(answer: &str, request: &str) -> Self {
        let (label, rest) = answer.split_once([' ', ':']).unwrap_or((answer, ""));
        let said = |text: &str| find_quote(request, first_word(text)).map(String::from);
        let name = |text: &str| said(short_name(text));
        let pair = |text: &str| {
            text.split_once("->")
                .and_then(|(old, new)| name(old).zip(name(new)))
                .filter(|(_, new)| !new.starts_with(char::is_numeric))
        };
        match label {
            "rename" => Some(rest.split(',').filter_map(pair).collect::<Vec<_>>())
                .filter(|pairs| !pairs.is_empty())
                .map(Self::Renames),
            "function" => name(rest).map(Self::NewFunction),
            "callers" => name(rest).map(Self::WithCallers),
            "create" => Some(Self::NewFile(
                said(rest).filter(|path| path.contains('.') || path.ends_with("file")),
            )),
            "move" => Some(Self::WholeFile),
            "test" => Some(Self::NewTest),
            _ => None,
        }
        .unwrap_or_default()
    }

    pub(crate) fn renames(&self) -> Vec<(&str, &str)> {
        match self {
            Self::Renames(pairs) => pairs.iter().map(|(old, new)| (&**old, &**new)).collect(),
            _ => Vec::new(),
        }
    }

    pub(crate) fn new_function(&self) -> Option<&str> {
        if let Self::NewFunction(name) = self { Some(name) } else { None }
    }
}

fn first_word(text: &str) -> &str {
    text.split([' ', '(', '`']).find(|word| !word.is_empty()).unwrap_or_default()
}

/// `total` for `cart.total(items)`, and `cart` for `shop/cart.py`.
fn short_name(text: &str) -> &str {
    let path = first_word(text);
    let is_file = smidge_code::Language::of(path.as_ref()).is_some();
    path.rsplit(['.', ':', '/']).nth(is_file.into()).unwrap_or(path)
}

#[test]
fn only_names_from_the_request_make_a_shape() {
    let shape =
        |answer| Shape::parse(answer, "Call `cart.total()` amount, and net gross, in shop/cart.py");
    let renamed =
        shape("rename `cart.total()` -> amount, net -> gross in shop/cart.py, tax -> vat");
    assert_eq!(renamed.renames(), [("total", "amount"), ("net", "gross")]);
    assert_eq!(shape("function shop/cart.py"), Shape::NewFunction("cart".into()));
    assert_eq!(
        [shape("function median"), shape("create a.py")],
        [Shape::Other, Shape::NewFile(None)]
    );
}
