//! What a request asks of the databases.

use smidge_protocol::Problem;
use smidge_settings::Database;
use smidge_tools::{Ticket, find_quote};

use super::statement::{Kind, Statement};
use crate::guiding::{QUESTIONS, bare_words};

pub(super) struct Ask<'t> {
    /// The request, without the file to save the answer in.
    pub question: String,
    pub save: Option<&'t str>,
    /// The user's own query.
    pub sql: Option<&'t str>,
    pub writes: bool,
    /// Those that it names, or else all.
    pub databases: Vec<&'t Database>,
    /// It names a database. Otherwise it is for one only if it names a table.
    pub is_sure: bool,
}

impl<'t> Ask<'t> {
    /// `None` if the request is about code that mentions rows, and not for the rows themselves.
    pub(super) async fn of(ticket: &'t Ticket<'_>) -> Result<Option<Self>, Problem> {
        let (request, all) = (ticket.request(), ticket.toolkit().settings().databases());
        let sql = query_in(request, all);
        // A table in the user's own SQL may share its name with a database.
        let words = sql.map_or(request.to_owned(), |sql| request.replace(sql, ""));
        let named: Vec<_> =
            all.iter().filter(|it| find_quote(&words, &it.name).is_some()).collect();
        let errands = ["code", "read", "export", "write"].map(|it| (it, it));
        let errand = match sql {
            Some(_) if words.trim_matches(['`', ' ', '\n']).is_empty() => "read",
            _ => ticket.choose(&QUESTIONS["sql"], &errands).await?.unwrap_or("code"),
        };
        let save = bare_words(&words).find(|word| errand == "export" && word.ends_with(".csv"));
        let save = save.and_then(|path| find_quote(request, path));
        Ok((errand != "code").then(|| Self {
            question: save.map_or(request.to_owned(), |path| request.replace(path, "a file")),
            writes: errand == "write" && sql.is_none(),
            is_sure: sql.is_some() || !named.is_empty(),
            databases: if named.is_empty() { all.iter().collect() } else { named },
            save,
            sql,
        }))
    }
}

/// The query that is in backquotes, or that the request ends with. "select the best" is valid SQL too,
/// so its keyword has to be in capitals, or a symbol has to show what it is.
pub(super) fn query_in<'r>(request: &'r str, databases: &[Database]) -> Option<&'r str> {
    let starts = ["WITH ", "SELECT ", "select *", "select count("].map(|word| request.find(word));
    let sql = request[starts.into_iter().flatten().min()?..].split('`').next()?.trim();
    let reads = |sql: &str| {
        databases
            .iter()
            .any(|it| Statement::parse(sql, it.engine).is_ok_and(|it| it.kind != Kind::Write))
    };
    let whole = request[request.find(sql)?..].trim();
    [whole, sql].into_iter().find(|sql| reads(sql))
}
