//! One connection to a database, whatever its make, with a limit on the time of each step.

#[cfg(feature = "oracle")]
mod oracle;
mod postgres;
mod sqlite;
mod tls;
mod worker;

use std::fmt::Display;
use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use smidge_settings::{Database, Engine};
use smidge_tools::ToolError;

use crate::locate;

use super::Result;
use super::rows::{Limits, Rows};
use super::statement::{Kind, Statement};

const CONNECT_TIME: Duration = Duration::from_secs(10);
/// A server's own limit comes this much after ours, for when smidge is no longer there to cancel.
const SERVER_GRACE: Duration = Duration::from_secs(1);

/// Dropping one stops what it is doing, and takes back what it has not committed.
#[async_trait]
trait Driver: Send {
    /// Runs `sql` in a transaction of its own, which is read-only unless `kind` is a write.
    async fn run(&mut self, sql: &str, kind: Kind, limits: Limits) -> Result<Rows>;

    /// Has the server check `sql` without running it, and returns the columns that it would give.
    async fn check(&mut self, sql: &str) -> Result<Vec<String>>;

    async fn plan(&mut self, query: &str) -> Result<Vec<String>>;
}

pub(super) struct Session<'d> {
    pub database: &'d Database,
    driver: Box<dyn Driver>,
}

impl<'d> Session<'d> {
    /// `folder` is where a relative path starts.
    pub(super) async fn open(database: &'d Database, folder: &Path) -> Result<Self> {
        let opening = async {
            Ok::<Box<dyn Driver>, String>(match database.engine {
                Engine::Sqlite => Box::new(sqlite::Sqlite::open(database, folder).await?),
                Engine::Postgres => Box::new(postgres::Postgres::open(database, folder).await?),
                #[cfg(feature = "oracle")]
                Engine::Oracle => {
                    worker::contain_panics();
                    Box::new(oracle::Oracle::open(database, folder).await?)
                }
                #[cfg(not(feature = "oracle"))]
                Engine::Oracle => {
                    return Err("this smidge was built without Oracle's driver".into());
                }
            })
        };
        let patience = database.timeout.min(CONNECT_TIME);
        let opened = tokio::time::timeout(patience, opening).await;
        match opened.unwrap_or_else(|_| Err(format!("no answer in {patience:?}"))) {
            Ok(driver) => Ok(Self { database, driver }),
            Err(cause) => Err(ToolError::new(
                format!("cannot open the database {}: {cause:.400}", database.name),
                format!("tell the user to check it, and [databases.{}]", database.name),
            )),
        }
    }

    pub(super) async fn run(&mut self, statement: &Statement, limits: Limits) -> Result<Rows> {
        in_time(self.database, self.driver.run(&statement.text, statement.kind, limits)).await
    }

    /// Runs a query of smidge's own.
    pub(super) async fn look_up(&mut self, query: &str, limits: Limits) -> Result<Rows> {
        in_time(self.database, self.driver.run(query, Kind::Query, limits)).await
    }

    pub(super) async fn check(&mut self, statement: &Statement) -> Result<Vec<String>> {
        in_time(self.database, self.driver.check(&statement.text)).await
    }

    pub(super) async fn plan(&mut self, query: &Statement) -> Result<Vec<String>> {
        in_time(self.database, self.driver.plan(&query.text)).await
    }
}

async fn in_time<T>(database: &Database, step: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(database.timeout, step).await.unwrap_or_else(|_| {
        Err(ToolError::new(
            format!("{} took over {:?}, so it was stopped", database.name, database.timeout),
            format!("narrow the query; the user can raise databases.{}.timeout", database.name),
        ))
    })
}

/// A fault that is not the query's.
fn broken(cause: impl Display) -> ToolError {
    ToolError::new(format!("the database failed: {cause}"), "try again later, or tell the user")
}

/// The parameters after the `?` of an address, decoded.
fn parameters(query: &str) -> impl Iterator<Item = (&str, String)> {
    query.split('&').filter(|pair| !pair.is_empty()).map(|pair| {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        (name, percent_encoding::percent_decode_str(value).decode_utf8_lossy().into_owned())
    })
}
