//! Which requests are for another machine, and what they order there.

use std::net::Ipv4Addr;
use std::sync::LazyLock;

use regex::{Captures, Regex, regex};

use crate::guiding::opening;

/// What follows "on" in requests that are for this machine.
const NOT_MACHINES: &str = "all any both branch change changes commit cpu crash dev develop disk each error everything exit \
    failure gpu head here it linux load local localhost mac macos main master me port repeat save staged start startup \
    success that them these this those trunk windows";
/// Any other ending is taken for a file's.
const DOMAINS: [&str; 9] = ["com", "corp", "home", "internal", "io", "lan", "local", "net", "org"];

static ORDERS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    let host = r"(?<the>the\s+)?(?<before>host\s+|server\s+)?`?(?<host>[\w@.:\[\]-]*[\w\]])`?(?<after>\s+(?:host|server|machine))?";
    let task = r"(?<task>(?:run|execute|show|list|check|print|count|tail|start|stop|restart|how\s+m(?:uch|any))\b.*?)";
    [
        format!(r"ssh\s+(?:(?:in|on)?to\s+)?{host}(?:\s+(?:and|to)|[,:])\s+(?<task>.+?)[\s.?]*$"),
        format!(r"on\s+{host}[,:]?\s+{task}[\s.?]*$"),
        format!(r"{task}\s+on\s+{host}(?:\s+(?:over|via|with)\s+ssh)?[\s.?]*$"),
    ]
    .map(|source| opening(&source))
});

/// A request to do something on one of the hosts.
#[derive(Debug, PartialEq)]
pub(super) struct Order<'a> {
    pub host: &'a str,
    pub task: &'a str,
    /// The command, if the task is nothing but that.
    pub command: Option<&'a str>,
}

impl<'a> Order<'a> {
    pub(super) fn in_request(request: &'a str, hosts: &'a [String]) -> Option<Self> {
        readings(request).find_map(|found| {
            let task = found.name("task")?.as_str();
            let literal = regex!(r"(?i)^(?:(?:run|execute)\s+)?`([^`]+)`$");
            let command = literal.captures(task).and_then(|it| Some(it.get(1)?.as_str().trim()));
            Some(Self { host: listed(&found["host"], hosts)?, task, command })
        })
    }
}

/// Each way in which `request` names a task and what may be a host.
fn readings(request: &str) -> impl Iterator<Item = Captures<'_>> {
    let is_cue = |word: &str| word.eq_ignore_ascii_case("on") || word.eq_ignore_ascii_case("ssh");
    let orders = if request.split_whitespace().any(is_cue) { &ORDERS[..] } else { &[] };
    orders.iter().filter_map(|order| order.captures(request))
}

/// `is_here` knows the workspace's names, as in "run `ruff` on src".
pub(super) fn is_for_another_machine(request: &str, is_here: impl Fn(&str) -> bool) -> bool {
    readings(request).any(|found| {
        is_plainly_remote(request) || may_name_machine(&found) && !is_here(&found["host"])
    })
}

fn is_plainly_remote(request: &str) -> bool {
    let signs = regex!(
        r"(?xis)\bssh\s+((in|on)?to\s|\S+\s+(and|to)\s|\S+[,:]\s) | \b(over|via|with)\s+ssh\b
          | \bon\s+(the\s+)?`?
            ((staging|prod|production)([-\d][\w-]*)? | (web|db|app|server|host|vm)-?\d+ | \w+@[\w.:-]+)
            `?([\s,:]|[.?]*$)"
    );
    signs.is_match(request)
}

/// Whether the task is one for a machine, and the word after "on" could be the name of one.
fn may_name_machine(found: &Captures) -> bool {
    let (name, has) = (found["host"].to_lowercase(), |part| found.name(part).is_some());
    let is_shaped_so = match name.rsplit_once('.') {
        Some((_, ending)) => DOMAINS.contains(&ending) || name.parse::<Ipv4Addr>().is_ok(),
        None => name.starts_with(char::is_alphabetic) && !name.contains(['_', ':']),
    };
    // "The parser" is none, but "the server" and "the zeus server" are.
    let is_thing = has("the") && !has("before") && !has("after") && name != "server";
    let task =
        regex!(r"(?i)^(run|execute|restart)\b|\b(disk|memory|processes|services|space|uptime)\b");
    is_shaped_so
        && !is_thing
        && !NOT_MACHINES.split(' ').any(|word| word == name)
        && task.is_match(&found["task"])
}

/// The entry that is `name`, or else the only one that is `name` with a user or a port.
pub(super) fn listed<'h>(name: &str, hosts: &'h [String]) -> Option<&'h str> {
    let is_that_machine = |entry: &&String| {
        let mut parts = entry.rsplit('@').next().unwrap_or_default().split(':');
        parts.next().is_some_and(|machine| machine.eq_ignore_ascii_case(name))
    };
    let mut machines = hosts.iter().filter(is_that_machine);
    let only = machines.next().filter(|_| machines.next().is_none());
    hosts.iter().find(|entry| *entry == name).or(only).map(String::as_str)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_machine_is_told_from_a_file_without_the_settings() {
        for request in [
            "Run `rm -r cache` on production.",
            "Run `uptime` on web-2",
            "ssh to db7 and run `ls`",
            "On deploy@db.lan, show the free space",
            "Run `uptime` on db7 over ssh",
            "Run `uptime` on zeus",
            "run the tests on the Zeus server",
            "On zeus.example.com, show the free disk space",
            "Restart nginx on 192.0.2.7",
        ] {
            assert!(is_for_another_machine(request, |name| name == "src"), "{request}");
        }
        for request in [
            "Run `ruff check` on src",
            "Run `yamllint` on staging.yml",
            "Run the ssh tests on Linux",
            "Run `git log` on main",
            "Run mypy on the parser",
            "Run pytest on test_total",
            "Run the app on 8080",
            "Show a tooltip on hover",
            "Why does the login fail on staging?",
        ] {
            assert!(!is_for_another_machine(request, |name| name == "src"), "{request}");
        }
    }

    #[test]
    fn only_an_order_for_a_listed_host_wants_ssh() {
        let hosts = ["staging", "deploy@db.lan:2222", "a@twice", "b@twice"].map(String::from);
        let order = |request| Order::in_request(request, &hosts);
        for (request, host, task, command) in [
            ("Run `uptime` on staging.", "staging", "Run `uptime`", Some("uptime")),
            ("on DB.lan: run `df -h`", &hosts[1], "run `df -h`", Some("df -h")),
            ("ssh into a@twice and see who is there", "a@twice", "see who is there", None),
            (
                "show what is on port 80 on the staging server",
                "staging",
                "show what is on port 80",
                None,
            ),
            ("run `ls` but not `rm x` on staging", "staging", "run `ls` but not `rm x`", None),
        ] {
            assert_eq!(order(request), Some(Order { host, task, command }), "{request}");
        }
        for request in [
            "add an ssh option",
            "Fix the bug that we saw on staging",
            "Why does the login fail on staging?",
            "never run `reboot` on staging",
            "run the tests on Python 3.12",
            "run `uptime` on twice",
            "ssh to production and run `ls`",
        ] {
            assert_eq!(order(request), None, "{request}");
        }
    }
}
