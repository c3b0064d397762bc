//! The headless engine: the tool loop, the choice of mode and the honest result.
