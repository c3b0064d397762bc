//! The requests for one file or listing, repeated for as long as waiting may help.

use std::time::Duration;

use reqwest::header::{ACCEPT_ENCODING, RANGE};
use reqwest::redirect::Policy;
use reqwest::{Method, Response, StatusCode, Url};
use smidge_model::http;
use smidge_protocol::{Events, Problem};

use crate::{Failure, Hub, data_sets, refusal};

const SILENCE: Duration = Duration::from_secs(300);
/// Setbacks in a row that are waited out.
const RETRIES: u32 = 5;
/// A little over the five minutes in which the hub counts requests.
const LONGEST_WAIT: Duration = Duration::from_secs(330);

pub(crate) struct Errand<'a> {
    hub: &'a Hub,
    pub repo: &'a str,
    pub events: &'a Events,
    setbacks: u32,
    /// Until then, a failure to connect means that there is no network, and nobody should wait.
    was_answered: bool,
    is_token_rejected: bool,
}

impl<'a> Errand<'a> {
    pub(crate) fn new(hub: &'a Hub, repo: &'a str, events: &'a Events) -> Self {
        Self { hub, repo, events, setbacks: 0, was_answered: false, is_token_rejected: false }
    }

    /// A response that is no error. That to a `HEAD` may be a redirect.
    pub(crate) async fn ask(
        &mut self,
        method: Method,
        url: &Url,
        range: Option<&str>,
    ) -> Result<Response, Failure> {
        // The client drops the token itself when a redirect leaves the host.
        let is_hub = url.origin() == self.hub.url("")?.origin();
        loop {
            let token = self.hub.token.as_deref().filter(|_| is_hub && !self.is_token_rejected);
            let response = match send(method.clone(), url, range, token).await {
                Ok(response) => response,
                Err(error) if self.was_answered => {
                    self.wait_out(self.unreachable(&error), None).await?;
                    continue;
                }
                Err(error) => return Err(self.unreachable(&error).into()),
            };
            self.was_answered = true;
            if response.status().as_u16() < 400 {
                return Ok(response);
            }
            // A login expires, and a public file needs none.
            if response.status() == StatusCode::UNAUTHORIZED && token.is_some() {
                self.is_token_rejected = true;
                continue;
            }
            let (cause, step) = refusal::explain(self.repo, &response, self.is_token_rejected);
            let problem = self.problem(cause, step);
            match response.status().as_u16() {
                408 | 429 | 500 | 502..=504 => {
                    self.wait_out(problem, refusal::wait(&response)).await?;
                }
                401 | 403 | 404 => return Err(Failure::Refused(problem)),
                _ => return Err(problem.into()),
            }
        }
    }

    /// Pauses before another try, or gives `problem` back if it is time to give up.
    pub(crate) async fn wait_out(
        &mut self,
        problem: Problem,
        asked: Option<Duration>,
    ) -> Result<(), Problem> {
        let pause = asked.unwrap_or(Duration::from_secs(1 << self.setbacks.min(3)));
        if pause > LONGEST_WAIT {
            let minutes = pause.as_secs().div_ceil(60);
            return Err(self.problem(problem.cause, &format!("try again in {minutes} minutes")));
        }
        if self.setbacks == RETRIES {
            return Err(problem);
        }
        self.setbacks += 1;
        self.events.notice(format!("{}; trying again in {} s", problem.cause, pause.as_secs()));
        tokio::time::sleep(pause).await;
        Ok(())
    }

    pub(crate) fn note_progress(&mut self) {
        self.setbacks = 0;
    }

    pub(crate) fn unreachable(&self, error: &reqwest::Error) -> Problem {
        let cause = format!("cannot reach the hub for {}: {}", self.repo, http::root_cause(error));
        self.problem(cause, "check the network and HF_ENDPOINT")
    }

    fn problem(&self, cause: String, step: &str) -> Problem {
        let flag = if data_sets::is_one(self.repo) { "--data PATH" } else { "--model FILE.gguf" };
        Problem::model(cause, format!("{step}, or name a copy of your own with {flag}"))
    }
}

async fn send(
    method: Method,
    url: &Url,
    range: Option<&str>,
    token: Option<&str>,
) -> reqwest::Result<Response> {
    let redirects = if method == Method::HEAD { Policy::none() } else { Policy::default() };
    let client = http::client_for(url).redirect(redirects).read_timeout(SILENCE).build()?;
    let mut request = client.request(method, url.clone()).header(ACCEPT_ENCODING, "identity");
    if let Some(range) = range {
        request = request.header(RANGE, range);
    }
    if let Some(token) = token {
        request = request.bearer_auth(token);
    }
    request.send().await
}
