//! The secret that lets a browser in.

use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use smidge_protocol::Problem;
use smidge_workspace::edit::decode;
use subtle::ConstantTimeEq;

const RANDOM_BYTES: usize = 24;
const SHORTEST: usize = 20;

/// Its letters can stand as they are in a URL and in a header.
pub struct Token(String);

impl Token {
    pub fn random() -> Self {
        let mut bytes = [0; RANDOM_BYTES];
        getrandom::fill(&mut bytes).expect("the system has a source of randomness");
        Self(BASE64_URL_SAFE_NO_PAD.encode(bytes))
    }

    /// The token in a file. If there is no such file, it is made with a new one.
    pub fn kept_in(path: &Path) -> Result<Self, Problem> {
        let shown = path.display();
        let text = match fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => create(path),
            read => read.map(|bytes| decode(&bytes).into_owned()),
        };
        let text = text.map_err(|error| {
            Problem::usage(
                format!("cannot keep the token in {shown}: {error}"),
                "give --token-file a path in a folder that exists and that you can write to",
            )
        })?;
        let token = text.trim();
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        if token.len() < SHORTEST || !token.bytes().all(is_plain) {
            return Err(Problem::usage(
                format!(
                    "{shown} must hold {SHORTEST} or more letters, digits, - or _, and no more"
                ),
                "give --token-file a path that does not exist yet, and smidge writes a token there",
            ));
        }
        Ok(Self(token.to_owned()))
    }

    pub(crate) fn reveal(&self) -> &str {
        &self.0
    }

    pub(crate) fn is(&self, offered: &str) -> bool {
        self.0.as_bytes().ct_eq(offered.as_bytes()).into()
    }
}

fn create(path: &Path) -> io::Result<String> {
    let Token(token) = Token::random();
    let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?;
    writeln!(file, "{token}")?;
    Ok(token)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_kept_token_is_private_and_stays_the_same() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("token");
        let first = Token::kept_in(&path).unwrap();
        assert!(Token::kept_in(&path).unwrap().is(first.reveal()));
        assert!(!Token::random().is(first.reveal()) && !first.is(""));
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }

    #[test]
    fn a_written_token_may_have_any_line_ending_but_must_be_long_and_plain() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let read = |text: &str| {
            fs::write(&file, text).unwrap();
            Token::kept_in(file.path()).ok().map(|token| token.0)
        };
        let token = "abcdefghij-0123456789";
        assert_eq!(read(&format!("\u{feff}{token}\r\n\r\n")).as_deref(), Some(token));
        for weak in ["", "hunter2\n", "twenty letters, with spaces"] {
            assert_eq!(read(weak), None);
        }
    }
}
