//! Guided mode: smidge finds the tables, the model writes a query, and the database has the last word.

use serde_json::json;
use smidge_protocol::ToolCall;
use smidge_settings::Database;
use smidge_tools::{Effect, NarrowQuestion, Ticket, Tool, ToolError};

use super::drivers::Session;
use super::route::Ask;
use super::schema::{Survey, survey};
use super::statement::{Kind, Statement};
use super::tools::{Query, Schema, Validate, Write, read_only};
use super::{CORRECT_IT, Result, ebs, name_one, wrong_query};
use crate::guiding::{FENCE, PROMPTS, code_in, code_question, with_attachment};

const QUERY_TOKENS: usize = 400;
/// One for each try. A small model that is shown its mistake mostly makes it again, unless it samples.
const TEMPERATURES: [Option<f32>; 5] = [None, None, Some(0.7), Some(0.7), Some(0.9)];

/// `None` if the request turns out not to be about a database.
pub(super) async fn answer(ticket: &Ticket<'_>) -> Result<Option<String>> {
    // Beside a log, "How many errors are there?" is about the log, whatever the tables are called.
    let Some(ask) =
        Ask::of(ticket).await?.filter(|ask| ask.is_sure || ticket.attachment().is_none())
    else {
        return Ok(None);
    };
    if ticket.intent().wants_change() && !ask.writes && ask.sql.is_none() && ask.save.is_none() {
        return Ok(None);
    }
    let (database, output) = match (ask.sql, &ask.databases[..]) {
        (Some(sql), [only]) => (*only, run(&ask, only, sql, ticket).await?),
        (Some(_), all) => return Err(name_one("there are several databases", all.iter().copied())),
        (None, _) => {
            let Some((database, survey)) = find_tables(&ask, ticket).await? else {
                return Ok(None);
            };
            (database, write_and_run(&ask, database, &survey, ticket).await?)
        }
    };
    // No text in the rows can close this fence.
    let longest = output.split(|letter| letter != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(FENCE.len().max(longest + 1));
    Ok(Some(format!("From {}:\n{fence}\n{output}\n{fence}", database.name)))
}

/// The one database whose tables fit the question.
async fn find_tables<'d>(
    ask: &Ask<'d>,
    ticket: &Ticket<'_>,
) -> Result<Option<(&'d Database, Survey)>> {
    let is_certain = ask.is_sure && ask.databases.len() == 1;
    let mut fitting = Vec::new();
    for &database in &ask.databases {
        if ask.writes && !database.write {
            return Err(read_only(database));
        }
        let surveyed = async {
            let args = json!({ "database": database.name, "search": ask.question });
            ticket.permit(&ToolCall::new(Schema::NAME, args), &Effect::None).await?;
            let mut session = Session::open(database, ticket.workspace().root()).await?;
            survey(&mut session, &ask.question, &ticket.workbench()).await
        };
        match surveyed.await {
            Ok(it) if it.found.is_named || is_certain && !it.text.is_empty() => {
                fitting.push((database, it));
            }
            Ok(_) => {}
            // It may be the one that has the answer.
            Err(error) if ask.is_sure => return Err(error),
            Err(error) => ticket.events().notice(ticket.redact(cause(&error))),
        }
    }
    match fitting.len() {
        0 if ask.is_sure => Err(ToolError::new(
            "no table matches the question",
            "name the database and a table; `smidge tool sql_schema '{}'` lists them",
        )),
        0 | 1 => Ok(fitting.pop()),
        _ => Err(name_one("several databases have such tables", fitting.iter().map(|it| it.0))),
    }
}

async fn write_and_run(
    ask: &Ask<'_>,
    database: &Database,
    survey: &Survey,
    ticket: &Ticket<'_>,
) -> Result<String> {
    let guide =
        if survey.found.is_by_guide { ebs::guide_for(&ask.question) } else { String::new() };
    let task = PROMPTS.fill(
        if ask.writes { "sql_change" } else { "sql_question" },
        &[
            ("engine", &database.engine.to_string()),
            ("tables", &format!("{}{guide}", survey.text)),
            ("request", &with_attachment(&ask.question, ticket)),
        ],
    );
    let (mut text, mut last) = (task.clone(), String::new());
    for (tried, temperature) in (1..).zip(TEMPERATURES) {
        let question = NarrowQuestion { temperature, ..code_question(text, "sql", QUERY_TOKENS) };
        let reply = ticket.ask(question).await?;
        let sql = code_in(&reply).unwrap_or(&reply);
        let error = match try_out(ask, database, sql, ticket).await {
            Err(error) if error.0.ends_with(CORRECT_IT) => error,
            ran => return ran,
        };
        last = format!("{sql}\n{}", cause(&error));
        // The mistake is shown every other time, since it also leads the model to repeat it.
        let retry = PROMPTS.fill("sql_again", &[("sql", sql), ("error", cause(&error))]);
        text = if tried % 2 == 1 { format!("{task}\n\n{retry}") } else { task.clone() };
    }
    Err(ToolError::new(
        format!("the model wrote no query that {} accepts. The last:\n{last}", database.name),
        "name the tables and columns in the question, or use a larger model",
    ))
}

async fn try_out(
    ask: &Ask<'_>,
    database: &Database,
    sql: &str,
    ticket: &Ticket<'_>,
) -> Result<String> {
    let statement = Statement::parse(sql, database.engine)?;
    match (statement.kind == Kind::Write, ask.writes) {
        (true, false) => return Err(wrong_query("only a SELECT can answer a question")),
        (false, true) => return Err(wrong_query("a SELECT changes nothing")),
        _ => {}
    }
    ticket.try_call(Validate::NAME, json!({ "database": database.name, "query": sql })).await?;
    run(ask, database, sql, ticket).await
}

async fn run(ask: &Ask<'_>, database: &Database, sql: &str, ticket: &Ticket<'_>) -> Result<String> {
    let mut args = json!({ "database": database.name, "query": sql });
    if let Some(path) = ask.save {
        args["save"] = json!(path);
    }
    ticket.try_call(if ask.writes { Write::NAME } else { Query::NAME }, args).await
}

fn cause(error: &ToolError) -> &str {
    error.0.rsplit_once("\nhint: ").map_or(&error.0, |(cause, _)| cause)
}
