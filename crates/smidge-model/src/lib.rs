//! The Model trait, call dialects, remote providers and the scripted mock.
