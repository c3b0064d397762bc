//! The user's files and processes: paths, edits, trials and commands.
