//! Tables as a model is shown them: as the statements that would create them.

use std::collections::BTreeSet;
use std::time::Instant;

use smidge_code::index::rank_named;
use smidge_protocol::tokens::weight;
use smidge_settings::{Action, Subject};
use smidge_tools::{Tool, Workbench, listing};
use smidge_workspace::secrets::is_secret_name;

use super::drivers::Session;
use super::rows::{Cell, Limits};
use super::search::{Catalog, Found, Table};
use super::{CORRECT_IT, Result, dictionary, ebs, literal, tools};

const COLUMNS: Limits = Limits::shown(5000);
/// Of a table that a search finds. One that is asked for by name has all of them shown.
const MAX_COLUMNS: usize = 20;
const SAMPLE_ROWS: usize = 200;
const SAMPLE: Limits = Limits { cell_bytes: MAX_VALUE_BYTES, ..Limits::shown(SAMPLE_ROWS) };
const MAX_VALUES: usize = 6;
const MAX_VALUE_BYTES: usize = 24;

pub(super) struct Survey {
    pub text: String,
    /// The names of the next best tables.
    pub runners_up: String,
    pub found: Found,
}

struct Column {
    /// As a query would write it.
    name: String,
    bare_name: String,
    kind: String,
    is_key: bool,
    refers_to: String,
    comment: String,
}

/// The names of all tables, as far as they fit.
pub(super) async fn names(session: &mut Session<'_>, workbench: &Workbench<'_>) -> Result<String> {
    let mut names: Vec<_> = Catalog::read(session).await?.0.into_iter().map(|it| it.name).collect();
    names.sort();
    let total = names.len();
    Ok(listing(names, total, workbench.output_bytes(), "find a table with search"))
}

/// The table that `search` names, or else those that its words find.
pub(super) async fn survey(
    session: &mut Session<'_>,
    search: &str,
    workbench: &Workbench<'_>,
) -> Result<Survey> {
    let began = Instant::now();
    let catalog = Catalog::read(session).await?;
    let read = began.elapsed();
    let called = catalog.called(search.trim());
    let (found, wanted) = if called.is_empty() {
        let found = catalog.find(search);
        let guide = if found.is_by_guide { ebs::guide_for(search) } else { String::new() };
        (found, Some(format!("{search} {guide}")))
    } else {
        (Found { chosen: called, is_named: true, ..Found::default() }, None)
    };
    let names = |places: &[usize]| {
        places.iter().map(|&at| catalog.0[at].name.as_str()).collect::<Vec<_>>().join(", ")
    };
    workbench.events().decision(format!(
        "{} tables listed in {read:.0?} and ranked in {:.0?}: {}",
        catalog.0.len(),
        began.elapsed() - read,
        names(&found.chosen),
    ));

    let rules = workbench.settings().rules();
    let may_sample =
        rules.verdict(tools::Query::NAME, Subject::None).is_none_or(|it| it == Action::Allow);
    let mut text = String::new();
    for table in found.chosen.iter().map(|&at| &catalog.0[at]) {
        let definition = match define(session, table, wanted.as_deref(), may_sample).await {
            // One broken view does not hide the other tables.
            Err(error) if error.0.ends_with(CORRECT_IT) => {
                format!("-- {} cannot be read: {}\n", table.name, remark(&error.0))
            }
            definition => definition?,
        };
        let fits =
            text.is_empty() || weight(&text) + weight(&definition) <= workbench.output_bytes();
        text += &if fits { definition } else { format!("-- Also: {}\n", table.name) };
    }
    Ok(Survey { text, runners_up: names(&found.runners_up), found })
}

async fn define(
    session: &mut Session<'_>,
    table: &Table,
    wanted: Option<&str>,
    may_sample: bool,
) -> Result<String> {
    let query = dictionary::columns(session.database.engine, &table.key);
    let listed = session.look_up(&query, COLUMNS).await?;
    let mut columns: Vec<_> = listed.rows.iter().flat_map(|row| Column::of(row)).collect();
    let (count, keys) = (columns.len(), columns.iter().filter(|it| it.is_key).count());
    if let Some(wanted) = wanted.filter(|_| count > MAX_COLUMNS) {
        columns = most_wanted(columns, wanted);
    }
    // A view may be slow, or call functions.
    if may_sample && !table.is_view {
        add_usual_values(session, table, &mut columns).await;
    }

    let commented = |comment: &str| match remark(comment) {
        remark if remark.is_empty() => remark,
        remark => format!(" -- {remark}"),
    };
    let kind = if table.is_view { "VIEW" } else { "TABLE" };
    let mut text = format!("CREATE {kind} {} ({}\n", table.name, commented(&table.comment));
    for (number, column) in (1..).zip(&columns) {
        let Column { name, kind, is_key, refers_to, comment, .. } = column;
        text += format!("  {name} {kind}").trim_end();
        text.extend((*is_key && keys == 1).then_some(" PRIMARY KEY"));
        text.extend((!refers_to.is_empty()).then(|| format!(" REFERENCES {refers_to}")));
        text.extend([if number < columns.len() { "," } else { "" }, &commented(comment), "\n"]);
    }
    if columns.len() < count {
        text += &format!("  -- and {} more columns\n", count - columns.len());
    }
    Ok(text + ");\n")
}

impl Column {
    fn of(row: &[Cell]) -> Option<Self> {
        let [name, bare_name, kind, is_key, refers_to, comment] =
            row.as_array()?.each_ref().map(Cell::as_str);
        Some(Self {
            name: if name.is_empty() { dictionary::quoted(bare_name) } else { name.into() },
            bare_name: bare_name.into(),
            kind: kind.into(),
            is_key: is_key == "1",
            refers_to: refers_to.into(),
            comment: comment.into(),
        })
    }
}

/// The keys, the columns that `wanted` speaks of and then the first ones, in their own order.
fn most_wanted(columns: Vec<Column>, wanted: &str) -> Vec<Column> {
    let named: Vec<_> = columns.iter().map(|it| (&*it.bare_name, &*it.comment)).collect();
    let relevance = rank_named(wanted, &named);
    let mut ranked: Vec<_> = columns.into_iter().enumerate().collect();
    let rank = |(at, column): &(usize, Column)| {
        let is_needed = column.is_key || !column.refers_to.is_empty() || relevance[*at].is_named;
        (is_needed, relevance[*at].score)
    };
    ranked.sort_by(|a, b| rank(b).partial_cmp(&rank(a)).expect("scores are numbers"));
    ranked.truncate(MAX_COLUMNS);
    ranked.sort_by_key(|(at, _)| *at);
    ranked.into_iter().map(|(_, column)| column).collect()
}

/// Notes the values of columns that repeat a few short texts, since a query must spell them exactly.
async fn add_usual_values(session: &mut Session<'_>, table: &Table, columns: &mut [Column]) {
    let mut columns: Vec<_> =
        columns.iter_mut().filter(|it| !is_secret_name(&it.bare_name)).collect();
    let names: Vec<_> = columns.iter().map(|column| column.name.as_str()).collect();
    let query = dictionary::sample(session.database.engine, &table.name, &names, SAMPLE_ROWS);
    let Ok(sample) = session.look_up(&query, SAMPLE).await else { return };
    for (at, column) in columns.iter_mut().enumerate() {
        let texts = sample.rows.iter().filter_map(|row| match &row[at] {
            Cell::Text(text) => Some(text.as_str()),
            _ => None,
        });
        let values: BTreeSet<_> = texts.clone().collect();
        let is_short = values.iter().all(|value| value.len() <= MAX_VALUE_BYTES);
        if is_short && values.len() <= MAX_VALUES && values.len() < texts.count() {
            let values: Vec<_> = values.into_iter().map(literal).collect();
            column.comment = format!("such as {} {}", values.join(", "), column.comment);
        }
    }
}

/// The start of `text`, fit for a comment of one line.
fn remark(text: &str) -> String {
    format!("{:.200}", text.lines().next().unwrap_or_default().trim())
}
