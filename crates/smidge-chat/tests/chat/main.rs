mod commands;
mod memory;
mod requests;
mod rewinding;
mod scene;
mod steering;
