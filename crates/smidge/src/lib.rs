//! A coding agent that gets real work out of small local models.
