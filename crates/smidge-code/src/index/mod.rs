//! The repository map and ranked search.
