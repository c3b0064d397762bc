//! Whether a request is for a database's rows, and not about code that mentions some.

use regex::{Regex, regex};
use smidge_settings::Database;
use smidge_tools::mentions;

use super::ebs;
use super::statement::Statement;

/// What a request asks of the databases.
pub(super) struct Ask<'d> {
    /// The request, without the words that say where to save the answer.
    pub question: String,
    pub save: Option<String>,
    /// The user's own query.
    pub sql: Option<String>,
    pub writes: bool,
    /// Those that it names, or else all.
    pub databases: Vec<&'d Database>,
    /// It says that it means a database. Otherwise it does only if it names a table too.
    pub is_sure: bool,
}

impl<'d> Ask<'d> {
    pub(super) fn in_request(request: &str, databases: &'d [Database]) -> Option<Self> {
        let (question, save) = without_saving(request);
        let opening = without_lead_in(&question);
        // Words may follow it, as in "SELECT * FROM t is slow, so add an index".
        let sql = sql_in(opening)
            .filter(|sql| databases.iter().any(|it| Statement::parse(sql, it.engine).is_ok()))
            .map(String::from);

        // A table in the user's own SQL may share its name with a database.
        let words = &question[..question.len() - sql.as_ref().map_or(0, String::len)];
        let named: Vec<_> = databases.iter().filter(|it| is_named(it, words)).collect();
        let is_called_one = speaks_of_database(words);
        let is_sure = sql.is_some() || is_called_one || !named.is_empty();
        let writes = is_called_one && !named.is_empty() && opens_write(opening);
        let looks_up = opens_look_up(opening)
            || may_open_look_up(opening) && (is_sure || ebs::is_asked_about(words));
        let is_plain = || !speaks_of_code(words) && !words.contains(".csv");
        let databases = if named.is_empty() { databases.iter().collect() } else { named };
        (sql.is_some() || (looks_up || writes) && is_plain()).then_some(Self {
            question,
            save,
            sql,
            writes,
            databases,
            is_sure,
        })
    }
}

/// Whether `request` asks for rows, and says that they are in a database.
pub(super) fn needs_a_database(request: &str) -> bool {
    speaks_of_database(request) && Ask::in_request(request, &[]).is_some()
}

/// As in "in shop", "the shop database" or "on shop:", but not "the shop page".
fn is_named(database: &Database, words: &str) -> bool {
    let name = regex::escape(&database.name);
    let after = r"\s*([,:?.!]|$)";
    let named = format!(
        r"(?xi)\b({name}\s+(database|db)\b | (database|db)\s+{name}\b | (in|from|on|ask|query)\s+{name}{after})"
    );
    words.to_lowercase().contains(&database.name.to_lowercase())
        && Regex::new(&named).is_ok_and(|named| named.is_match(words))
}

/// `request` without the words that say where to save the answer, and that path.
fn without_saving(request: &str) -> (String, Option<String>) {
    if !mentions(request, &[".csv"])
        || !regex!(r"(?i)\b(save|export|write|put)\b").is_match(request)
    {
        return (request.trim().to_owned(), None);
    }
    let saving = regex!(
        r#"(?xis)[\s,.]*(and\s+|then\s+)*((save|export|write|put)(\s+(it|them|that|this|the\s+\w+))?\s+)?
           \b(to|as|in|into)\s+(the\s+file\s+)?[`'"]?(?<path>[^\s`'"]+\.csv)\b[`'"]?"#
    );
    let path = saving.captures(request).map(|found| found["path"].to_owned());
    (saving.replace(request, "").trim().to_owned(), path)
}

fn without_lead_in(question: &str) -> &str {
    let lead_in = regex!(
        r"(?xis)^(\s | please\b,? | (can|could|would)\s+you\b | tell\s+me\b | (ask|query)\s+[^:]{1,40}:
            | (in|from|on|using|for|according\s+to)\s+[^,:]{1,40}[,:])*"
    );
    &question[lead_in.find(question).map_or(0, |found| found.end())..]
}

fn sql_in(opening: &str) -> Option<&str> {
    let query = regex!(
        r"(?xis)^(run\s+)?`?(?<sql>(?-i:SELECT\s.+|WITH\s.+\bSELECT\s.+)|select\s+(\*|count\().+?)`?$"
    );
    Some(query.captures(opening)?.name("sql")?.as_str())
}

fn opens_write(opening: &str) -> bool {
    regex!(r"(?i)^(insert|update|delete|set|mark)\b").is_match(opening)
}

fn opens_look_up(opening: &str) -> bool {
    let verbs = regex!(
        r"(?xis)^(how\s+(many|much) | list | show | count | which | who | top | total | sum | average | export
            | (give|get)\s+me | find\s+(all|every)
            | what('s|\s+(is|are|was|were))\s+(the|our)\s+
              (\d+|total|average|mean|number|sum|top|most|least|names?|\w{2,}est))\b"
    );
    verbs.is_match(opening)
}

/// These words open one only beside a sure sign of it.
fn may_open_look_up(opening: &str) -> bool {
    let verbs = regex!(
        r"(?xis)^(what|when|find|get|fetch|query|select|save|look\s+up|are\s+there|is\s+there)\b"
    );
    verbs.is_match(opening)
}

fn speaks_of_database(words: &str) -> bool {
    mentions(words, &["database", "db"])
        && regex!(r"(?xis)\b(in|from|on|ask|query|using|does)\s+(\S+\s+){0,2}(database|db)\b")
            .is_match(words)
}

fn speaks_of_code(words: &str) -> bool {
    let signs = regex!(
        r"(?xis)\w\.(py|rs|[jt]sx?|go|java|rb|php|cs|cpp|[ch]|sql|sh|md|toml|json|ya?ml|html|css|xml|log|txt|tsv|jsonl|xlsx?|pdf)\b
          | \w\(\) | \w/\w+/ | (^|\s)@\w
          | \b(functions?|(the|this|that|which|our)\s+(code|methods?|class(es)?|modules?|quer(y|ies))|tests?|files?|folders?
              |director(y|ies)|scripts?|bugs?|endpoints?|migrations?|orm|commits?|branch|repo(sitory)?|git|codebase
              |lines\s+of|diff|librar(y|ies)|dependenc(y|ies)|implement\w*|defined|handled|calls|callers|imports?|sql
              |(in|on)\s+the\s+(\w+\s+)?(header|footer|sidebar|menu|page|form|screen|dashboard|ui|template|output|logs?|api|cli)
              |(in|from|of)\s+(the|this|my)\s+(\w+\s+)?(build|compiler|linter|traceback|terminal|console)
              |(me|us|out)\s+(how|where|why)|(show|find)\s+(how|where|why))\b"
    );
    signs.is_match(words)
}
