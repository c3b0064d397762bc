//! Requests about the repository. The model picks a tool, and git has the answer.

use async_trait::async_trait;
use regex::regex;
use serde_json::json;
use smidge_code::lookup;
use smidge_protocol::Problem;
use smidge_settings::Settings;
use smidge_tools::{Guided, Intent, Ticket, ToolError, Toolset, Wording};

use super::order::{BranchOrder, CommitOrder, Scope, may_be_for_git};
use super::repository::Git;
use crate::guiding::{QUESTIONS, bare_words};

const ERRANDS: [&str; 9] =
    ["other", "status", "diff", "staged", "last", "log", "blame", "branches", "record"];
const WORDS_LOOKED_UP: usize = 20;

pub(super) struct Orders;

#[async_trait]
impl Toolset for Orders {
    fn purpose(&self, _: &Settings) -> Option<&'static Wording> {
        Some(&QUESTIONS["for_git"])
    }

    async fn is_needed(&self, ticket: &Ticket<'_>) -> Result<bool, Problem> {
        Ok(CommitOrder::of(ticket).await?.is_some())
    }

    async fn guide(&self, ticket: &Ticket<'_>) -> Guided {
        // With something attached, "what changed?" is about that.
        if ticket.attachment().is_some() {
            return Ok(None);
        }
        let request = ticket.request();
        let path =
            bare_words(request).map(|word| word.split(':').next().unwrap_or(word)).find(|word| {
                ticket
                    .workspace()
                    .resolve(word)
                    .is_ok_and(|it| ticket.workspace().root().join(it).is_file())
            });
        let numbers = regex!(r"(?-u:\b)[0-9]{1,9}(?-u:\b)").find_iter(request);
        let numbers: Vec<usize> = numbers.flat_map(|it| it.as_str().parse()).collect();
        let errand = ticket.choose(&QUESTIONS["git"], &ERRANDS.map(|it| (it, it))).await?;
        let (tool, args) = match errand.unwrap_or_default() {
            "record" => {
                // A commit's message can read like an order to edit.
                ticket.settle(request, Intent::Command, ticket.topic());
                return record(ticket).await;
            }
            _ if ticket.intent().wants_change() => return Ok(None),
            "blame" => return blame(path, &numbers, ticket).await.map(Some),
            "status" => ("git_status", json!({})),
            "branches" => ("git_branch", json!({})),
            "log" => return log(path, ticket).await.map(Some),
            "last" => ("git_diff", json!({ "path": path, "commit": "HEAD" })),
            "staged" => ("git_diff", json!({ "path": path, "staged": true })),
            "diff" => (
                "git_diff",
                json!({ "path": path, "since": ticket.quote(&QUESTIONS["since"]).await? }),
            ),
            _ => return Ok(None),
        };
        ticket.try_call(tool, args).await.map(Some)
    }

    async fn follow_up(&self, ticket: &Ticket<'_>) -> Guided {
        if ticket.has_committed() || !may_be_for_git(ticket) {
            Ok(None)
        } else {
            record(ticket).await
        }
    }

    async fn unmet_order(&self, ticket: &Ticket<'_>) -> Result<Option<&'static str>, Problem> {
        let lacks_commit = (!ticket.has_committed() || ticket.has_changed_since_commit())
            && CommitOrder::of(ticket).await?.is_some();
        Ok(Some(match () {
            () if lacks_commit && !ticket.has_committed() => "Nothing was committed.",
            () if lacks_commit => {
                "Files changed again after the commit, and that is not committed."
            }
            () if ticket.topic() == Some(super::TOOLSET) || ticket.has_committed() => {
                match ticket
                    .choose(&QUESTIONS["push"], &["other", "push", "history"].map(|it| (it, it)))
                    .await?
                {
                    Some("push") if !ticket.has_pushed() => "Nothing was pushed.",
                    Some("history") if !ticket.has_changed_git() => "The history is as it was.",
                    _ => return Ok(None),
                }
            }
            () => return Ok(None),
        }))
    }
}

/// Makes the branch and the commit that the request orders, if it orders either.
async fn record(ticket: &Ticket<'_>) -> Guided {
    let (mut done, commit) = (Vec::new(), CommitOrder::of(ticket).await?);
    if (commit.is_some() || ticket.topic() == Some(super::TOOLSET))
        && let Some(BranchOrder::New(name)) = BranchOrder::of(ticket).await?
    {
        let name = name.ok_or_else(|| {
            ToolError("Name the branch, as in: create a branch called fix/login".into())
        })?;
        done.push(ticket.try_call("git_branch", json!({ "name": name })).await?);
    }
    if let Some(order) = commit {
        let committed = self::commit(order, ticket).await;
        done.push(committed.map_err(|it| ToolError([&done[..], &[it.0]].concat().join("\n")))?);
    }
    Ok((!done.is_empty()).then(|| done.join("\n")))
}

async fn commit(
    CommitOrder { scope, paths, .. }: CommitOrder<'_>,
    ticket: &Ticket<'_>,
) -> super::Result<String> {
    let paths = match scope {
        Scope::Unclear => return Err(ToolError("Not committed. Name the files to commit.".into())),
        Scope::Everything => vec!["."],
        _ => paths,
    };
    let quoted = regex!(r#""([^"]+)"|\B'(.+)'\B|`([^`]+)`|“([^”]+)”|«([^»]+)»|「([^」]+)」"#);
    let quoted = quoted.captures_iter(ticket.request()).map(|it| it.extract::<1>().1[0]);
    let choices: Vec<_> =
        [("none", None)].into_iter().chain(quoted.map(|it| (it, Some(it)))).collect();
    let message = match choices.len() {
        1 => None,
        _ => ticket.choose(&QUESTIONS["commit_message"], &choices).await?.flatten(),
    };
    let args = json!({ "message": message, "paths": paths, "staged": scope == Scope::Staged });
    ticket.try_call("git_commit", args).await
}

/// The commits between the two revisions that the request names, or else the latest.
async fn log(path: Option<&str>, ticket: &Ticket<'_>) -> super::Result<String> {
    let (git, mut revisions) = (Git::open(&ticket.workbench()).await?, Vec::new());
    let words = || bare_words(ticket.request()).flat_map(|it| it.split("..")).take(WORDS_LOOKED_UP);
    for word in words() {
        revisions.extend(git.commit(word).await.map(|_| word));
    }
    let (since, until) = match revisions[..] {
        [] => (None, None),
        [one] if ticket.quote(&QUESTIONS["since"]).await? != Some(one) => (None, Some(one)),
        [first, ref rest @ ..] => (Some(first), rest.first().copied()),
    };
    let count =
        words().filter(|it| !revisions.contains(it)).find_map(|it| it.parse::<usize>().ok());
    let args = json!({ "path": path, "count": count, "since": since, "until": until });
    ticket.try_call("git_log", args).await
}

async fn blame(path: Option<&str>, lines: &[usize], ticket: &Ticket<'_>) -> super::Result<String> {
    let place = match (path, lines) {
        (Some(path), [start, ..]) => Some((path.into(), *start, *lines.get(1).unwrap_or(start))),
        _ => definition(path, ticket).await?,
    };
    let Some((path, start, end)) = place else {
        let path = path
            .ok_or_else(|| ToolError("Found no such code. Name a file or a definition.".into()))?;
        return ticket.try_call("git_log", json!({ "path": path })).await;
    };
    let args = json!({ "path": path, "start": start, "end": end });
    Ok(format!("{path}, lines {start}-{end}:\n{}", ticket.try_call("git_blame", args).await?))
}

/// The lines of a definition that the request names, or else of the code that it is most likely about.
async fn definition(
    file: Option<&str>,
    ticket: &Ticket<'_>,
) -> Result<Option<(String, usize, usize)>, Problem> {
    let (request, toolkit) = (ticket.request().to_owned(), ticket.toolkit());
    let named = toolkit.blocking(move |workspace| -> Vec<_> {
        bare_words(&request)
            .take(WORDS_LOOKED_UP)
            .flat_map(|word| lookup(workspace, word).definitions)
            .collect()
    });
    let named = named.await.into_iter().rfind(|it| file.is_none_or(|file| it.path.ends_with(file)));
    let place = match named {
        Some(it) => Some((it.path, it.symbol.line, it.symbol.end_line)),
        None if file.is_some() => None,
        None => {
            toolkit.find(ticket.request(), 1).await?.pop().map(|it| (it.path, it.line, it.end_line))
        }
    };
    Ok(place.map(|(path, start, end)| (path.display().to_string(), start, end)))
}
