//! A service's address and key, and the rule that keeps the two together.

use reqwest::Url;
use smidge_protocol::Problem;

/// What is known of a provider before it is asked anything.
pub(super) struct Service {
    pub name: &'static str,
    /// The only address that is sent the key from `key_variables`.
    pub official_url: &'static str,
    pub key_variables: &'static [&'static str],
    /// The header that carries the key, and what stands before the key in it.
    pub key_header: (&'static str, &'static str),
    pub headers: &'static [(&'static str, &'static str)],
}

pub(super) const BEARER: (&str, &str) = ("authorization", "Bearer ");

impl Service {
    /// Reads an address as people type it. Without a path, it gets the official one's.
    pub(super) fn address(&self, typed: Option<&str>) -> Result<Url, Problem> {
        let typed = typed.unwrap_or(self.official_url).trim();
        let url = Url::parse(typed).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        // The address is not repeated, since it may hold a password.
        let mut url = url.ok_or_else(|| {
            Problem::usage(
                "the base URL is not an HTTP address",
                "write it as http://127.0.0.1:8080/v1",
            )
        })?;
        let path = url.path().trim_end_matches('/').trim_end_matches("/chat/completions");
        let path = if path.is_empty() { self.official().path().to_owned() } else { path.into() };
        url.set_path(&path);
        Ok(url)
    }

    fn official(&self) -> Url {
        Url::parse(self.official_url).expect("the official address is valid")
    }

    pub(super) fn is_official(&self, url: &Url) -> bool {
        url.origin() == self.official().origin()
    }

    /// The key to send to `url`: the given one, or at the official address the usual one.
    pub(super) fn key(
        &self,
        url: &Url,
        given: Option<&str>,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Option<String>, Problem> {
        if let Some(key) = given.and_then(tidy) {
            return Ok(Some(key));
        }
        if !self.is_official(url) {
            return Ok(None);
        }
        for name in self.key_variables {
            if let Some(key) = key_in(name, &variable)? {
                return Ok(Some(key));
            }
        }
        Err(Problem::model(
            format!("{} needs a key", url.host_str().unwrap_or_default()),
            format!(
                "set {0} or {0}_FILE, or name a server of your own with --base-url",
                self.key_variables[0]
            ),
        ))
    }
}

/// The key in the variable `name`, or in the file that `{name}_FILE` names.
pub fn key_from_environment(name: &str) -> Result<Option<String>, Problem> {
    key_in(name, |name| std::env::var(name).ok())
}

fn key_in(
    name: &str,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Option<String>, Problem> {
    if let Some(key) = variable(name).as_deref().and_then(tidy) {
        return Ok(Some(key));
    }
    if let Some(path) = variable(&format!("{name}_FILE")).as_deref().and_then(tidy) {
        // Nor is the path repeated: people put the key itself there by mistake.
        let unusable = |cause: &dyn std::fmt::Display| {
            Problem::usage(
                format!("cannot read a key from the file in {name}_FILE: {cause}"),
                format!("name a file that holds only the key, or set {name}"),
            )
        };
        let content = std::fs::read_to_string(path).map_err(|error| unusable(&error))?;
        return tidy(&content).map(Some).ok_or_else(|| unusable(&"it is empty"));
    }
    Ok(None)
}

fn tidy(text: &str) -> Option<String> {
    Some(text.trim_start_matches('\u{feff}').trim().to_owned()).filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    const SERVICE: Service = Service {
        name: "acme",
        official_url: "https://models.example/v1",
        key_variables: &["ACME_API_KEY"],
        key_header: BEARER,
        headers: &[],
    };

    fn key(url: &str, given: Option<&str>, set: (&str, &str)) -> Result<Option<String>, Problem> {
        let variable = |name: &str| (name == set.0).then(|| set.1.to_owned());
        SERVICE.key(&SERVICE.address(Some(url)).unwrap(), given, variable)
    }

    #[test]
    fn the_usual_key_goes_only_to_the_official_origin() {
        let set = ("ACME_API_KEY", "usual");
        assert_eq!(key("https://MODELS.example:443/", None, set).unwrap().unwrap(), "usual");
        assert_eq!(key("https://models.example", Some("own"), set).unwrap().unwrap(), "own");
        for other in [
            "http://models.example/v1",
            "https://models.example:8443/v1",
            "https://models.example.test/v1",
            "https://models.example@other.test/v1",
            "http://127.0.0.1/v1",
        ] {
            assert_eq!(key(other, None, set), Ok(None), "{other}");
        }
    }

    #[test]
    fn a_key_file_is_read_as_editors_save_it() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let set = ("ACME_API_KEY_FILE", file.path().to_str().unwrap());
        assert!(key(SERVICE.official_url, None, set).unwrap_err().cause.ends_with("it is empty"));
        std::fs::write(&file, "\u{feff}filed\r\n\r\n").unwrap();
        assert_eq!(key(SERVICE.official_url, None, set).unwrap().unwrap(), "filed");
    }

    #[test]
    fn a_missing_key_names_its_variable() {
        let problem = key(SERVICE.official_url, None, ("ACME_API_KEY", " ")).unwrap_err();
        assert!(problem.hint.starts_with("set ACME_API_KEY or ACME_API_KEY_FILE"));
    }
}
