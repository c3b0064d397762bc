//! Events, messages and tool specs: plain data, no I/O.
