//! Downloads from Hugging Face, into the cache layout that its own tools and llama.cpp share.

mod data_sets;
mod disk;
mod download;
mod errand;
mod refusal;
mod removal;

use std::fs;
use std::path::{Component, Path, PathBuf};

use reqwest::header::{CONTENT_LENGTH, ETAG, LINK, LOCATION};
use reqwest::{Method, Response, Url};
use smidge_protocol::{Events, Problem};

pub use crate::disk::{require_disk, unwritable};
pub use crate::download::take_turn;
use crate::errand::Errand;
pub use crate::removal::remove_one;

const MAX_REDIRECTS: usize = 10;

#[derive(Debug, Clone)]
pub struct Hub {
    pub endpoint: String,
    pub cache: PathBuf,
    pub token: Option<String>,
    pub offline: bool,
}

#[derive(Debug)]
pub enum Failure {
    /// The hub will not give us this model, so another may do.
    Refused(Problem),
    Other(Problem),
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self::Other(problem)
    }
}

impl From<Failure> for Problem {
    fn from((Failure::Refused(problem) | Failure::Other(problem)): Failure) -> Self {
        problem
    }
}

struct Remote {
    commit: String,
    /// The SHA-256 of a large file; the git blob id of a small one.
    etag: String,
    size: u64,
}

impl Hub {
    /// Follows the variables of Hugging Face's own tools. `cache` is used where they name none.
    pub fn from_environment(cache: Option<PathBuf>) -> Self {
        Self::from_variables(cache, |name| std::env::var(name).ok().filter(|it| !it.is_empty()))
    }

    fn from_variables(cache: Option<PathBuf>, variable: impl Fn(&str) -> Option<String>) -> Self {
        let user = std::env::home_dir().unwrap_or_default();
        let path = |name: &str| {
            variable(name).map(|it| it.strip_prefix("~/").map_or((&it).into(), |it| user.join(it)))
        };
        let user_cache = path("XDG_CACHE_HOME").unwrap_or(user.join(".cache"));
        let named_home = path("HF_HOME");
        let home = named_home.clone().unwrap_or(user_cache.join("huggingface"));
        let token_file = path("HF_TOKEN_PATH").unwrap_or(home.join("token"));
        let token = variable("HF_TOKEN").or_else(|| fs::read_to_string(token_file).ok());
        Self {
            endpoint: variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into()),
            cache: path("HF_HUB_CACHE")
                .or(cache.filter(|_| named_home.is_none()))
                .unwrap_or(home.join("hub")),
            token: token.map(|token| token.trim().to_owned()).filter(|token| !token.is_empty()),
            offline: variable("HF_HUB_OFFLINE")
                .is_some_and(|value| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase())),
        }
    }

    /// The cached files of `repo`, each as its name in the repository and its path.
    pub fn cached(&self, repo: &str) -> Vec<(String, PathBuf)> {
        let mut files = Vec::new();
        for snapshot in
            fs::read_dir(self.folder(repo).join("snapshots")).into_iter().flatten().flatten()
        {
            for entry in walkdir::WalkDir::new(snapshot.path())
                .into_iter()
                .flatten()
                .filter(|entry| entry.path().is_file())
            {
                let name = entry.path().strip_prefix(snapshot.path()).unwrap_or(entry.path());
                files.push((name.to_string_lossy().into_owned(), entry.into_path()));
            }
        }
        files.sort();
        files
    }

    /// The names of the files in `repo`.
    pub async fn list(&self, repo: &str, events: &Events) -> Result<Vec<String>, Failure> {
        #[derive(serde::Deserialize)]
        struct Listed {
            path: String,
        }
        let (mut names, mut errand) = (Vec::new(), Errand::new(self, repo, events));
        let mut page = Some(self.url(&format!("api/models/{repo}/tree/main?recursive=true"))?);
        while let Some(url) = page {
            let response = errand.ask(Method::GET, &url, None).await?;
            let links = header(&response, LINK.as_str()).unwrap_or_default();
            let next = links.split(',').find(|link| link.contains("rel=\"next\""));
            page = next.and_then(|link| url.join(link.split(['<', '>']).nth(1)?).ok());
            let listed: Vec<Listed> =
                response.json().await.map_err(|error| errand.unreachable(&error))?;
            names.extend(listed.into_iter().map(|file| file.path));
        }
        names.retain(|name| {
            Path::new(name).components().all(|part| matches!(part, Component::Normal(_)))
        });
        Ok(names)
    }

    /// Brings one file into the cache, unless it is there already, and returns its path.
    pub async fn fetch(&self, repo: &str, file: &str, events: &Events) -> Result<PathBuf, Failure> {
        let mut errand = Errand::new(self, repo, events);
        let remote = self.describe(&mut errand, file).await?;
        let folder = self.folder(repo);
        let blob = folder.join("blobs").join(&remote.etag);
        let link = folder.join("snapshots").join(&remote.commit).join(file);
        if link.is_file() {
            return Ok(link);
        }
        for needed in
            [&blob, &link, &folder.join("refs/main")].into_iter().filter_map(|path| path.parent())
        {
            fs::create_dir_all(needed).map_err(|error| unwritable(needed, error))?;
        }
        let _turn = take_turn(&folder, events).await?;
        if link.is_file() {
            return Ok(link);
        }
        if !blob.is_file() {
            self.download(&mut errand, file, &remote, &blob).await?;
        }
        let depth = Path::new(file).components().count() + 1;
        drop(fs::remove_file(&link));
        std::os::unix::fs::symlink(format!("{}blobs/{}", "../".repeat(depth), remote.etag), &link)
            .and_then(|()| fs::write(folder.join("refs/main"), &remote.commit))
            .map_err(|error| unwritable(&link, error))?;
        Ok(link)
    }

    async fn describe(&self, errand: &mut Errand<'_>, file: &str) -> Result<Remote, Failure> {
        let mut url = self.url(&format!("{}/resolve/main/{file}", errand.repo))?;
        for _ in 0..MAX_REDIRECTS {
            // The facts are on the redirect to the file server, so only the hub's own are followed.
            let response = errand.ask(Method::HEAD, &url, None).await?;
            let moved =
                header(&response, LOCATION.as_str()).and_then(|target| url.join(target).ok());
            if let Some(moved) = moved.filter(|moved| moved.origin() == url.origin()) {
                url = moved;
                continue;
            }
            let either = |linked, plain| header(&response, linked).or(header(&response, plain));
            // These name files of ours, so they must be nothing but a hash.
            let hash = |text: &str| {
                let text = text.trim_start_matches("W/").trim_matches('"');
                (!text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit()))
                    .then(|| text.to_lowercase())
            };
            if let Some(commit) = header(&response, "x-repo-commit").and_then(hash)
                && let Some(etag) = either("x-linked-etag", ETAG.as_str()).and_then(hash)
                && let Some(Ok(size)) =
                    either("x-linked-size", CONTENT_LENGTH.as_str()).map(str::parse)
            {
                return Ok(Remote { commit, etag, size });
            }
            break;
        }
        Err(Problem::model(
            format!("{} does not answer like a model hub", self.endpoint),
            "check HF_ENDPOINT and any proxy",
        )
        .into())
    }

    fn url(&self, path: &str) -> Result<Url, Problem> {
        if self.offline {
            return Err(Problem::model(
                "the model is not on disk, and HF_HUB_OFFLINE is set",
                "unset it, or name a file with --model FILE.gguf",
            ));
        }
        Url::parse(&format!("{}/{path}", self.endpoint.trim_end_matches('/'))).map_err(|error| {
            Problem::usage(
                format!("HF_ENDPOINT is not an address: {error}"),
                "write it as https://HOST",
            )
        })
    }

    fn folder(&self, repo: &str) -> PathBuf {
        let kind = if data_sets::is_one(repo) { "" } else { "models--" };
        self.cache.join(format!("{kind}{}", repo.replace('/', "--")))
    }
}

fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

#[cfg(test)]
mod tests;
