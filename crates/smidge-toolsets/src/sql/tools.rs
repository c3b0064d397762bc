//! The tools. Each call opens a connection of its own, so that none leaves anything behind.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use smidge_protocol::ToolCall;
use smidge_protocol::tokens::weight;
use smidge_settings::Database;
use smidge_tools::{Action, BEYOND_UNDO, Effect, Tool, ToolError, Workbench, clip_middle, listing};
use smidge_workspace::Change;
use smidge_workspace::secrets::contains_marker;

use super::drivers::Session;
use super::rows::{Limits, Rows, counted};
use super::statement::{Kind, Statement};
use super::{Result, database, dictionary, schema, wrong_query};

const MAX_CSV_BYTES: usize = 32 << 20;

#[derive(Deserialize, JsonSchema)]
pub(super) struct SqlArgs {
    database: Option<String>,
    query: String,
}

/// A statement, and the database that it is for.
struct Job<'a> {
    database: &'a Database,
    statement: Statement,
    workbench: &'a Workbench<'a>,
}

impl<'a> Job<'a> {
    fn new(args: SqlArgs, workbench: &'a Workbench) -> Result<Self> {
        let database = database(args.database.as_deref(), workbench)?;
        let statement = Statement::parse(&args.query, database.engine)?;
        if statement.kind == Kind::Write && !database.write {
            return Err(read_only(database));
        }
        Ok(Self { database, statement, workbench })
    }

    async fn connect(&self) -> Result<Session<'a>> {
        Session::open(self.database, self.workbench.workspace().root()).await
    }

    /// Connects, and gets approval if the statement may run code that is not known to be pure.
    async fn connect_to_read(&self, tool: &str) -> Result<Session<'a>> {
        let mut session = self.connect().await?;
        let Some(query) = dictionary::doubtful(self.database.engine, &self.statement.names) else {
            return Ok(session);
        };
        let names = session.look_up(&query, Limits::SAVED).await?.first_column().join(", ");
        if !names.is_empty() {
            let doubt = format!("the query uses {names}, which is not known to be pure");
            let permitted = self.workbench.permit(&self.call(tool), &self.outside(&doubt)).await;
            permitted.map_err(|refusal| ToolError(format!("{doubt}: {refusal}")))?;
        }
        Ok(session)
    }

    fn call(&self, tool: &str) -> ToolCall {
        ToolCall::new(tool, json!({ "database": self.database.name, "query": self.statement.text }))
    }

    fn outside(&self, why: &str) -> Effect {
        Effect::Outside(format!("On {}, {why}:\n{}\n", self.database.name, self.statement.text))
    }

    /// The statement as it ran, and what came of it in the bytes that are left.
    fn answer(&self, outcome: impl FnOnce(usize) -> String) -> String {
        let room = self.workbench.output_bytes();
        let sql = clip_middle(&self.workbench.redact(&self.statement.text), room / 2);
        format!("{sql}\n\n{}", outcome(room.saturating_sub(weight(&sql))))
    }

    fn table(&self, rows: &Rows, room: usize) -> String {
        rows.table(room, |text| self.workbench.redact(text))
    }

    async fn save(&self, rows: Rows, path: PathBuf) -> Result<String> {
        let csv = rows.csv();
        if rows.is_cut || rows.has_cut_cells() || csv.len() > MAX_CSV_BYTES {
            let Limits { rows, cell_bytes, .. } = Limits::SAVED;
            return Err(ToolError::new(
                format!(
                    "nothing was saved: the result is over the limit of {rows} rows, {} MiB a cell or {} MiB in all",
                    cell_bytes >> 20,
                    MAX_CSV_BYTES >> 20
                ),
                "select less, or save it in parts",
            ));
        }
        let done = format!("Saved {} to {}", counted(rows.rows.len()), path.display());
        // Rules and approvals for writing a file hold here, and none is given for running SQL.
        let call = ToolCall::new("write", json!({ "path": path }));
        let before = self.workbench.workspace().read_if_present(&path)?;
        let changes = vec![Change { path, before, after: Some(csv.into_bytes()) }];
        self.workbench.change(&call, changes).await?;
        Ok(self.answer(|_| done))
    }
}

pub(super) fn read_only(database: &Database) -> ToolError {
    ToolError::new(
        format!("not run: {} is read-only, and this would write or lock", database.name),
        format!("only the user can allow that, with write = true in [databases.{}]", database.name),
    )
}

pub(super) struct Query;

#[derive(Deserialize, JsonSchema)]
pub(super) struct QueryArgs {
    #[serde(flatten)]
    sql: SqlArgs,
    save: Option<String>,
}

impl Tool for Query {
    const NAME: &str = "sql";
    const DESCRIPTION: &str = "Run one query that only reads; save is a .csv path for all its rows";
    type Args = QueryArgs;

    fn prepare<'a>(&'a self, args: QueryArgs, workbench: &'a Workbench) -> Result<Action<'a>> {
        let job = Job::new(args.sql, workbench)?;
        if job.statement.kind == Kind::Write {
            return Err(ToolError::new("not run: this would write or lock", "use sql_write"));
        }
        let save = args.save.filter(|path| !path.is_empty());
        let path = save.map(|path| workbench.workspace().resolve(path)).transpose()?;
        if path
            .as_ref()
            .is_some_and(|it| !it.extension().is_some_and(|it| it.eq_ignore_ascii_case("csv")))
        {
            return Err(ToolError::new(
                "rows are saved only as CSV",
                "give a path that ends in .csv",
            ));
        }
        Ok(Action::new(Effect::None, async move {
            let limits =
                if path.is_some() { Limits::SAVED } else { Limits::shown(job.database.max_rows) };
            let rows = job.connect_to_read(Self::NAME).await?.run(&job.statement, limits).await?;
            match path {
                Some(path) => job.save(rows, path).await,
                None => Ok(job.answer(|room| job.table(&rows, room))),
            }
        }))
    }
}

pub(super) struct Write;

impl Tool for Write {
    const NAME: &str = "sql_write";
    const DESCRIPTION: &str = "Run one statement that changes a database that is not read-only";
    type Args = SqlArgs;

    fn prepare<'a>(&'a self, args: SqlArgs, workbench: &'a Workbench) -> Result<Action<'a>> {
        let job = Job::new(args, workbench)?;
        if job.statement.kind != Kind::Write {
            return Err(ToolError::new("not run: this only reads", "use sql"));
        }
        if contains_marker(job.statement.text.as_bytes()) {
            return Err(wrong_query("not run: it has a redaction marker in place of a real value"));
        }
        Ok(Action::new(job.outside(&format!("where {BEYOND_UNDO}")), async move {
            let limits = Limits::shown(job.database.max_rows);
            let rows = job.connect().await?.run(&job.statement, limits).await?;
            let done =
                format!("Committed: {} affected.", counted(rows.changed.unwrap_or(0) as usize));
            Ok(job.answer(|room| match rows.columns.is_empty() {
                true => done,
                false => format!("{}\n{done}", job.table(&rows, room)),
            }))
        }))
    }
}

pub(super) struct Validate;

impl Tool for Validate {
    const NAME: &str = "sql_validate";
    const DESCRIPTION: &str = "Check a statement without running it";
    type Args = SqlArgs;

    fn prepare<'a>(&'a self, args: SqlArgs, workbench: &'a Workbench) -> Result<Action<'a>> {
        let job = Job::new(args, workbench)?;
        Ok(Action::new(Effect::None, async move {
            let columns = job.connect().await?.check(&job.statement).await?;
            Ok(match &columns[..] {
                [] => "Valid.".to_owned(),
                _ => format!("Valid. Its columns: {}", columns.join(", ")),
            })
        }))
    }
}

pub(super) struct Explain;

impl Tool for Explain {
    const NAME: &str = "sql_explain";
    const DESCRIPTION: &str = "Show a query's plan";
    type Args = SqlArgs;

    fn prepare<'a>(&'a self, args: SqlArgs, workbench: &'a Workbench) -> Result<Action<'a>> {
        let job = Job::new(args, workbench)?;
        if job.statement.kind != Kind::Query {
            return Err(wrong_query("only a SELECT is explained"));
        }
        Ok(Action::new(Effect::None, async move {
            // Planning works out some calls ahead.
            let plan = job.connect_to_read(Self::NAME).await?.plan(&job.statement).await?;
            let steps = plan.len();
            Ok(job.answer(|room| listing(plan, steps, room, "explain a part of the query")))
        }))
    }
}

pub(super) struct Schema;

#[derive(Deserialize, JsonSchema)]
pub(super) struct SchemaArgs {
    database: Option<String>,
    search: Option<String>,
}

impl Tool for Schema {
    const NAME: &str = "sql_schema";
    const DESCRIPTION: &str = "Find tables and their columns, by a table's name or a few words";
    type Args = SchemaArgs;

    fn prepare<'a>(&'a self, args: SchemaArgs, workbench: &'a Workbench) -> Result<Action<'a>> {
        let database = database(args.database.as_deref(), workbench)?;
        Ok(Action::new(Effect::None, async move {
            let mut session = Session::open(database, workbench.workspace().root()).await?;
            let Some(search) = args.search.filter(|search| !search.trim().is_empty()) else {
                return schema::names(&mut session, workbench).await;
            };
            let survey = schema::survey(&mut session, &search, workbench).await?;
            Ok(match (survey.text.trim_end(), survey.runners_up.as_str()) {
                ("", _) => "No table matches. Try other words, or leave search out.".to_owned(),
                (text, "") => text.to_owned(),
                (text, others) => format!("{text}\n-- Other matches: {others}"),
            })
        }))
    }
}
