//! A line for the shell, as the steps that it takes one after another.

use tree_sitter::Node;

use super::table::BASH;
use super::walk::{nodes, text};

/// What an operator between two steps can stand in.
const CHAINS: [&str; 4] = ["program", "list", "pipeline", "redirected_statement"];

const DEFINITIONS: [&str; 5] = [
    "variable_assignment",
    "variable_assignments",
    "declaration_command",
    "unset_command",
    "function_definition",
];

/// When a step runs, by how the last one that ran has ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RunsAfter {
    Any,
    Success,
    Failure,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ShellStep<'a> {
    pub text: &'a str,
    pub runs_after: RunsAfter,
    /// Its first word. `None` if all it does is to define variables or a function.
    pub program: Option<&'a str>,
    /// The words of each simple command in it, at any depth, with their quotes. An assignment before a
    /// program is left out.
    pub commands: Vec<Vec<String>>,
}

/// A line that cannot be read, or that puts something in the background, is one step.
pub fn shell_steps(line: &str) -> Vec<ShellStep<'_>> {
    let Some(tree) = BASH.parse(line.as_bytes()) else { return Vec::new() };
    let (mut cuts, mut commands) = (vec![(0..0, RunsAfter::Any)], Vec::new());
    let mut definitions = Vec::new();
    let (mut is_whole, mut chain_depth) = (tree.root_node().has_error(), 0);
    for (node, depth) in nodes(&tree) {
        let (start, is_outermost) = (node.start_byte(), depth <= chain_depth);
        if is_outermost {
            chain_depth = depth + usize::from(CHAINS.contains(&node.kind()));
            match node.kind() {
                "&" => is_whole = true,
                "&&" => cuts.push((node.byte_range(), RunsAfter::Success)),
                "||" => cuts.push((node.byte_range(), RunsAfter::Failure)),
                ";" => cuts.push((node.byte_range(), RunsAfter::Any)),
                kind if depth == 1 && kind != "comment" => {
                    cuts.push((start..start, RunsAfter::Any))
                }
                _ => {}
            }
        }
        if is_outermost && DEFINITIONS.contains(&node.kind()) {
            definitions.push(start);
        }
        if node.kind() == "command" {
            commands.extend(Some((start, words(node, line))).filter(|it| !it.1.is_empty()));
        }
    }
    cuts.truncate(if is_whole { 1 } else { usize::MAX });
    let ends = cuts.iter().skip(1).map(|(cut, _)| cut.start).chain([line.len()]);
    let mut commands = commands.into_iter().peekable();
    let step = |((cut, runs_after), end): (&(std::ops::Range<usize>, RunsAfter), usize)| {
        let inside = std::iter::from_fn(|| commands.next_if(|(start, _)| *start < end));
        let commands = inside.map(|(_, words)| words).collect();
        let text = line[cut.end..end].trim();
        let defines = definitions.iter().any(|start| (cut.end..end).contains(start));
        let program = text.split_whitespace().next().filter(|_| !defines);
        ShellStep { text, runs_after: *runs_after, program, commands }
    };
    let is_code = |line: &str| !line.trim().is_empty() && !line.trim().starts_with('#');
    cuts.iter().zip(ends).map(step).filter(|step| step.text.lines().any(is_code)).collect()
}

fn words(command: Node, line: &str) -> Vec<String> {
    let mut cursor = command.walk();
    let arguments = command.children_by_field_name("argument", &mut cursor);
    let all = command.child_by_field_name("name").into_iter().chain(arguments);
    all.map(|word| text(word, line.as_bytes()).into_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_cut_only_at_its_own_operators() {
        for (line, steps) in [
            ("a && b 2>&1 | c; d || e", &["a", "b 2>&1 | c", "d", "e"][..]),
            ("# why\na\nb 'x && y' $(c; d)", &["a", "b 'x && y' $(c; d)"]),
            ("(a && b) && for x in y; do c; done", &["(a && b)", "for x in y; do c; done"]),
            ("a && b <<E\nx; y\nE\nc", &["a", "b <<E\nx; y\nE", "c"]),
            ("a & b && c", &["a & b && c"]),
            ("a && 'b", &["a && 'b"]),
        ] {
            assert_eq!(shell_steps(line).iter().map(|it| it.text).collect::<Vec<_>>(), steps);
        }
        let [_, last] = &shell_steps("a || X=1 git add 'b c' | d")[..] else { panic!() };
        assert_eq!(last.runs_after, RunsAfter::Failure);
        assert_eq!(last.commands, [&["git", "add", "'b c'"][..], &["d"]]);
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn no_word_of_a_line_is_lost(line in r#"(é|x | && | \|\| |;|\n|\||'|"|\(|\)|\$\(|>|<<E\n|\nE\n){0,12}"#) {
            let letters = |text: &str| text.matches(['x', 'é']).count();
            assert_eq!(shell_steps(&line).iter().map(|it| letters(it.text)).sum::<usize>(), letters(&line));
        }
    }
}
