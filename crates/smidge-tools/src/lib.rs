//! The Tool trait, the registry with its permission gate, and the core tools.
