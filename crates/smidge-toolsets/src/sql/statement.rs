//! Reads one statement, and says what it does.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use smidge_settings::Engine;
use sqlparser::ast::{self, Visit, Visitor};
use sqlparser::dialect::{Dialect, OracleDialect, PostgreSqlDialect, SQLiteDialect};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer, Whitespace, Word};

use super::{Result, literal, wrong_query};

const MAX_BYTES: usize = 64 << 10;
/// A chain such as `1+1+...` is a tree as deep as it is long, and dropping one recurses.
const STACK_BYTES: usize = 64 << 20;
const WRITES: [&str; 10] = [
    "INSERT", "REPLACE", "UPDATE", "DELETE", "MERGE", "CREATE", "ALTER", "DROP", "TRUNCATE",
    "COMMENT",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Query,
    /// `EXPLAIN` of a query, or `SHOW`: it only reads, but cannot stand in a subquery.
    Report,
    /// It changes rows or tables, or locks rows.
    Write,
}

#[derive(Debug)]
pub(super) struct Statement {
    /// What the server gets: the parser's own tokens, without comments or a final `;`.
    pub text: String,
    pub kind: Kind,
    pub names: Names,
}

/// The names in a statement, in the letter case of the server's dictionary.
#[derive(Debug, Default)]
pub(super) struct Names {
    pub all: BTreeSet<String>,
    /// Those before a `(`.
    pub called: BTreeSet<String>,
    /// Those after a `.`, which PostgreSQL takes for a call too: `(5).pg_sleep`.
    pub selected: BTreeSet<String>,
}

impl Statement {
    pub(super) fn parse(sql: &str, engine: Engine) -> Result<Self> {
        if sql.len() > MAX_BYTES {
            return Err(wrong_query(format!("the SQL is over {} KiB", MAX_BYTES >> 10)));
        }
        if sql.contains('\0') {
            return Err(wrong_query("the SQL holds a NUL character"));
        }
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
            let reading = thread.spawn_scoped(scope, || Self::read(sql, engine));
            let read = reading.expect("threads can be started").join();
            read.unwrap_or_else(|_| Err(wrong_query("the SQL parser failed on this statement")))
        })
    }

    fn read(sql: &str, engine: Engine) -> Result<Self> {
        let dialect: &dyn Dialect = match engine {
            Engine::Sqlite => &SQLiteDialect {},
            Engine::Postgres => &PostgreSqlDialect {},
            Engine::Oracle => &OracleDialect {},
        };
        let text = unambiguous(sql.trim_start_matches('\u{feff}'), dialect)?;
        let mut tokens = tokenize(&text, dialect)?;
        let parsed =
            Parser::new(dialect).with_tokens_with_locations(tokens.clone()).parse_statements();
        tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
        let opening = tokens.first().map(|first| first.to_string().to_uppercase());
        let opening = opening.ok_or_else(|| wrong_query("there is no SQL statement"))?;
        if opening == "PRAGMA" {
            return Err(wrong_query(
                "PRAGMA statements are not run; to read one, select from it, as in SELECT * FROM pragma_table_info('orders')",
            ));
        }
        let never_run = || wrong_query(format!("{opening:.20} statements are not run"));
        let kind = match &parsed.map_err(wrong_query)?[..] {
            [statement] => kind(statement, &opening).ok_or_else(never_run)?,
            _ => return Err(wrong_query("there are several statements, and only one is run")),
        };
        Ok(Self { names: Names::among(&tokens, engine)?, text, kind })
    }
}

fn tokenize(sql: &str, dialect: &dyn Dialect) -> Result<Vec<TokenWithSpan>> {
    Tokenizer::new(dialect, sql).tokenize_with_location().map_err(wrong_query)
}

/// `sql` without the forms whose end a server may see elsewhere than the parser: comments, unusual
/// spaces, and strings with delimiters of their own.
fn unambiguous(sql: &str, dialect: &dyn Dialect) -> Result<String> {
    let mut letters = sql.chars();
    let mut at = Location::new(1, 1);
    let mut text = String::new();
    for TokenWithSpan { token, span } in tokenize(sql, dialect)? {
        let mut written = String::new();
        while at < span.end
            && let Some(letter) = letters.next()
        {
            written.push(letter);
            at = match letter {
                '\n' => Location::new(at.line + 1, 1),
                _ => Location::new(at.line, at.column + 1),
            };
        }
        text += &match token {
            Token::Whitespace(Whitespace::Newline) => "\n".into(),
            Token::Whitespace(_) => " ".into(),
            Token::DollarQuotedString(string) => format!(" {}", literal(&string.value)),
            Token::QuoteDelimitedStringLiteral(string) => format!(" {}", literal(&string.value)),
            Token::NationalQuoteDelimitedStringLiteral(it) => format!(" N{}", literal(&it.value)),
            Token::EscapedStringLiteral(_) | Token::UnicodeStringLiteral(_)
                if written.contains("\\'") =>
            {
                return Err(wrong_query(r"a string holds \' where it should hold ''"));
            }
            _ => written,
        };
    }
    // A slash ends a statement in Oracle's scripts.
    Ok(text.trim_start().trim_end_matches([';', '/', ' ', '\n']).to_owned())
}

/// `None` for what reaches beyond the tables, as `ATTACH`, `COPY`, `PRAGMA` and `SET` do.
fn kind(statement: &ast::Statement, opening: &str) -> Option<Kind> {
    match statement {
        ast::Statement::Query(query) if query.visit(&mut Writes).is_break() => Some(Kind::Write),
        ast::Statement::Query(_) => Some(Kind::Query),
        ast::Statement::Explain { statement, .. } => match kind(statement, opening) {
            Some(Kind::Query) => Some(Kind::Report),
            _ => Some(Kind::Write).filter(|_| is_data_change(statement)),
        },
        ast::Statement::ShowVariable { .. } => Some(Kind::Report),
        _ => WRITES.contains(&opening).then_some(Kind::Write),
    }
}

fn is_data_change(statement: &ast::Statement) -> bool {
    use ast::Statement::*;
    matches!(statement, Query(_) | Insert(_) | Update(_) | Delete(_) | Merge(_))
}

/// Breaks at any part of a query that writes or locks.
struct Writes;

impl Visitor for Writes {
    type Break = ();

    fn pre_visit_statement(&mut self, _: &ast::Statement) -> ControlFlow<()> {
        ControlFlow::Break(())
    }

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<()> {
        if query.locks.is_empty() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }

    fn pre_visit_select(&mut self, select: &ast::Select) -> ControlFlow<()> {
        if select.into.is_none() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }
}

impl Names {
    fn among(tokens: &[TokenWithSpan], engine: Engine) -> Result<Self> {
        let mut names = Self::default();
        for (at, token) in tokens.iter().enumerate() {
            let Token::Word(word) = &token.token else { continue };
            let beside = |step| Some(&tokens.get(at.checked_add_signed(step)?)?.token);
            let name = folded(word, engine);
            if name == "u" && beside(1) == Some(&Token::Ampersand) && engine == Engine::Postgres {
                let is_quoted =
                    matches!(beside(2), Some(Token::Word(it)) if it.quote_style.is_some());
                if is_quoted {
                    return Err(wrong_query(r#"a name written as U&"..." cannot be checked"#));
                }
            }
            if beside(1) == Some(&Token::LParen) {
                names.called.insert(name.clone());
            } else if beside(-1) == Some(&Token::Period) {
                names.selected.insert(name.clone());
            }
            names.all.insert(name);
        }
        Ok(names)
    }
}

fn folded(word: &Word, engine: Engine) -> String {
    match (engine, word.quote_style) {
        (Engine::Sqlite, _) | (Engine::Postgres, None) => word.value.to_ascii_lowercase(),
        (Engine::Oracle, None) => word.value.to_uppercase(),
        (_, Some(_)) => word.value.clone(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use smidge_settings::Engine::*;

    use super::*;

    fn kind_of(sql: &str, engine: Engine) -> Option<Kind> {
        Statement::parse(sql, engine).ok().map(|statement| statement.kind)
    }

    #[test]
    fn a_write_is_found_wherever_it_stands() {
        for sql in [
            "delete from t",
            "WITH gone AS (DELETE FROM t RETURNING *) SELECT * FROM gone",
            "WITH x AS (SELECT 1) INSERT INTO t SELECT * FROM x",
            "SELECT * INTO copy FROM t",
            "SELECT * INTO copy FROM t UNION SELECT * FROM t",
            "SELECT * FROM (SELECT * FROM t FOR UPDATE) locked",
            "SELECT * FROM t FOR SHARE",
            "EXPLAIN ANALYZE UPDATE t SET a = 1",
            "EXPLAIN (ANALYZE) WITH gone AS (DELETE FROM t RETURNING *) SELECT 1",
            "/* SELECT */ DROP TABLE t",
        ] {
            assert_eq!(kind_of(sql, Postgres), Some(Kind::Write), "{sql}");
        }
    }

    #[test]
    fn what_reaches_beyond_the_tables_is_never_run() {
        for (engine, sql) in [
            (Sqlite, "ATTACH 'other.db' AS other"),
            (Sqlite, "PRAGMA query_only = 0"),
            (Sqlite, "VACUUM INTO 'copy.db'"),
            (Sqlite, "SELECT 1; SELECT 2"),
            (Sqlite, "SELECT 1 /* /* */ ; DELETE FROM t -- */"),
            (Sqlite, " -- nothing"),
            (Postgres, "COPY t TO 'copy.csv'"),
            (Postgres, "SET transaction_read_only = off"),
            (Postgres, "COMMIT"),
            (Postgres, "CALL tidy()"),
            (Postgres, "EXPLAIN ANALYZE CREATE TABLE copy AS SELECT 1"),
            (Postgres, r"SELECT '\'; DELETE FROM t; --'"),
            (Postgres, r"SELECT E'\''"),
            (Postgres, r#"SELECT U&"\0061bs"(1)"#),
            (Oracle, "BEGIN tidy; END;"),
            (Oracle, "LOCK TABLE t IN EXCLUSIVE MODE"),
            (Oracle, "WITH FUNCTION f RETURN NUMBER IS BEGIN RETURN 1; END; SELECT f FROM dual"),
        ] {
            assert_eq!(kind_of(sql, engine), None, "{sql}");
        }
    }

    #[test]
    fn the_server_gets_what_the_parser_read() {
        for (engine, sql, sent) in [
            (
                Sqlite,
                "\u{feff}SELECT 'é;--'\r\nFROM [a b]; -- done\r\n",
                "SELECT 'é;--'\nFROM [a b]",
            ),
            (Sqlite, "SELECT 1 -/**/- 2", "SELECT 1 - - 2"),
            (Postgres, "SELECT 1 /* /* */ ; DELETE FROM t; */", "SELECT 1"),
            (Postgres, "SELECT $a$it's; $$$a$", "SELECT  'it''s; $$'"),
            (Postgres, r"SELECT 'C:\', E'a\nb'", r"SELECT 'C:\', E'a\nb'"),
            (Oracle, "SELECT q'[it's]' FROM dual\n/\n", "SELECT  'it''s' FROM dual"),
        ] {
            let statement = Statement::parse(sql, engine).unwrap();
            assert_eq!((statement.text.as_str(), statement.kind), (sent, Kind::Query));
        }
    }

    #[test]
    fn oracles_own_syntax_is_read() {
        let sql = "SELECT h.segment1, s.n.NEXTVAL FROM po_headers_all h, ap_suppliers@far s \
            WHERE h.vendor_id = s.vendor_id(+) AND NVL(h.closed_code, 'OPEN') = 'OPEN' FETCH FIRST 5 ROWS ONLY";
        let names = Statement::parse(sql, Oracle).unwrap().names;
        assert!(names.all.contains("AP_SUPPLIERS@FAR") && names.all.contains("NEXTVAL"));
    }

    #[test]
    fn long_and_deep_statements_do_not_exhaust_the_stack() {
        assert_eq!(kind_of(&format!("SELECT 1{}", "+1".repeat(32_000)), Sqlite), Some(Kind::Query));
        assert_eq!(kind_of(&format!("SELECT {}1", "(".repeat(9_000)), Postgres), None);
        assert_eq!(kind_of(&format!("SELECT 1{}", " ".repeat(MAX_BYTES)), Sqlite), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 400, ..ProptestConfig::default() })]

        #[test]
        fn sqlite_agrees_that_a_query_is_one_statement_that_reads(
            pieces in prop::collection::vec(
                prop::sample::select(&["'", "\"", "`", "[", "]", "--", "/*", "*/", "\n", "\r", "\\", " ", ",1", "é", ";DELETE FROM t"][..]),
                0..7,
            )
        ) {
            if let Ok(statement) = Statement::parse(&format!("SELECT 1 {}", pieces.concat()), Sqlite) {
                let database = rusqlite::Connection::open_in_memory().unwrap();
                database.execute_batch("CREATE TABLE t (a)").unwrap();
                let only_reads = database.prepare(&statement.text).map(|it| it.readonly());
                prop_assert!(!matches!(only_reads, Ok(false) | Err(rusqlite::Error::MultipleStatement)));
            }
        }

        #[test]
        fn any_text_survives_in_a_string(text in "[\\PC\r\n\t]{0,30}") {
            for engine in [Sqlite, Postgres, Oracle] {
                let sql = format!("SELECT {} FROM t", literal(&text));
                prop_assert_eq!(Statement::parse(&sql, engine).unwrap().text, sql);
            }
        }
    }
}
