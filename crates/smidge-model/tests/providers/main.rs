//! The providers, against scripted servers and against the real llama-server and Ollama.

mod live;
mod run;
