use std::path::{Path, PathBuf};

use async_trait::async_trait;
use rusqlite::config::DbConfig;
use rusqlite::limits::Limit;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, Error, ErrorCode, OpenFlags};
use smidge_settings::Database;
use smidge_tools::ToolError;

use super::worker::{Abandoned, Worker};
use super::{Driver, broken, locate};
use crate::sql::rows::{Cell, Limits, Rows};
use crate::sql::statement::Kind;
use crate::sql::{Result, wrong_query};

const MAX_VALUE_BYTES: i32 = 128 << 20;
/// For all of this process's connections together.
const MAX_HEAP_BYTES: i64 = 1 << 30;
const STEPS_BETWEEN_CHECKS: i32 = 200;

pub(super) struct Sqlite {
    path: PathBuf,
    /// Its connection cannot write. A write opens another.
    worker: Worker<Connection>,
}

impl Sqlite {
    pub(super) async fn open(
        database: &Database,
        folder: &Path,
    ) -> std::result::Result<Self, String> {
        let path = locate(&database.address, folder);
        if !path.is_file() {
            return Err(format!("there is no file at {}", path.display()));
        }
        let file = path.clone();
        let open = move |abandoned| {
            connect(&file, OpenFlags::SQLITE_OPEN_READ_ONLY, abandoned).map_err(|it| it.to_string())
        };
        Ok(Self { path, worker: Worker::start(open).await.ok_or("its driver crashed")?? })
    }
}

fn connect(path: &Path, access: OpenFlags, abandoned: Abandoned) -> rusqlite::Result<Connection> {
    let mut connection = Connection::open_with_flags(path, access)?;
    connection.progress_handler(STEPS_BETWEEN_CHECKS, Some(move || abandoned.is_set()))?;
    connection.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
    connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
    // Or a misspelt "column" would be taken for a string.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
    connection.pragma_update(None, "hard_heap_limit", MAX_HEAP_BYTES)?;
    Ok(connection)
}

#[async_trait]
impl Driver for Sqlite {
    async fn run(&mut self, sql: &str, kind: Kind, limits: Limits) -> Result<Rows> {
        let (sql, path, abandoned) =
            (sql.to_owned(), self.path.clone(), self.worker.abandoned.clone());
        let run = move |reader: &mut Connection| match kind {
            Kind::Write => write(&path, &sql, limits, abandoned),
            _ => fetch(reader, &sql, kind, limits),
        };
        self.worker.run(move |reader| run(reader).map_err(explained)).await
    }

    async fn check(&mut self, sql: &str) -> Result<Vec<String>> {
        let sql = sql.to_owned();
        self.worker.run(move |reader| Ok(columns(&reader.prepare(&sql).map_err(explained)?))).await
    }

    async fn plan(&mut self, query: &str) -> Result<Vec<String>> {
        let sql = format!("EXPLAIN QUERY PLAN {query}");
        let mut steps: Vec<(Cell, String)> = Vec::new();
        let mut lines = Vec::new();
        for row in self.run(&sql, Kind::Report, Limits::SAVED).await?.rows {
            let [id, parent, _, detail] = &row[..] else { continue };
            let above = steps.iter().find(|(id, _)| id == parent);
            let indent = above.map_or(String::new(), |(_, indent)| format!("{indent}  "));
            lines.push(format!("{indent}{}", detail.as_str()));
            steps.push((id.clone(), indent));
        }
        Ok(lines)
    }
}

fn write(path: &Path, sql: &str, limits: Limits, abandoned: Abandoned) -> rusqlite::Result<Rows> {
    let mut writer = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE, abandoned.clone())?;
    let transaction = writer.transaction()?;
    let mut rows = fetch(&transaction, sql, Kind::Write, limits)?;
    rows.changed = Some(transaction.changes());
    if !abandoned.is_set() {
        transaction.commit()?;
    }
    Ok(rows)
}

fn fetch(connection: &Connection, sql: &str, kind: Kind, limits: Limits) -> rusqlite::Result<Rows> {
    let mut statement = connection.prepare(sql)?;
    let mut rows = Rows::new(columns(&statement), limits);
    let mut cursor = statement.query([])?;
    while let Some(row) = cursor.next()? {
        let cells = (0..rows.columns.len()).map(|at| Ok(cell(row.get_ref(at)?, limits)));
        if !rows.push(cells.collect::<rusqlite::Result<_>>()?) && kind != Kind::Write {
            break;
        }
    }
    Ok(rows)
}

fn columns(statement: &rusqlite::Statement) -> Vec<String> {
    statement.column_names().map(String::from).collect()
}

fn cell(value: ValueRef, limits: Limits) -> Cell {
    match value {
        ValueRef::Null => Cell::Null,
        ValueRef::Integer(whole) => Cell::Number(whole.to_string()),
        ValueRef::Real(real) => Cell::Number(format!("{real:?}")),
        ValueRef::Text(bytes) => {
            let kept = &bytes[..bytes.len().min(limits.cell_bytes + char::MAX_LEN_UTF8)];
            Cell::Text(String::from_utf8_lossy(kept).into_owned())
        }
        ValueRef::Blob(bytes) => Cell::binary(bytes, limits),
    }
}

fn explained(error: Error) -> ToolError {
    use ErrorCode::{ConstraintViolation, OutOfMemory, TooBig, TypeMismatch, Unknown};
    match (error.sqlite_error_code(), error) {
        (Some(ErrorCode::NotADatabase), _) => ToolError::new(
            "the file is not a database of SQLite's, or it is encrypted",
            "tell the user to correct its `url` under [databases]",
        ),
        (_, Error::SqlInputError { msg, .. }) => wrong_query(msg),
        (
            None | Some(Unknown | TooBig | OutOfMemory | ConstraintViolation | TypeMismatch),
            error,
        ) => wrong_query(error),
        (_, error) => broken(error),
    }
}
