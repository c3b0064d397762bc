//! Calls as models really write them.

use smidge_model::dialect;
use smidge_protocol::ToolCall;
use smidge_tools::{Registry, USE};

/// A call with its near misses mended. A reply's calls come mended already, but only those to the
/// tools that its request listed.
pub fn mended(registry: &Registry, call: ToolCall) -> ToolCall {
    let mut call = registry.unwrap(call);
    if call.tool != USE {
        dialect::mend(&mut call, &registry.all());
    }
    call
}
