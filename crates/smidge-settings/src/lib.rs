//! Layered settings and folder trust, resolved once into types.
