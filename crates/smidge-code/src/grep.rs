//! Searches and lists files.
