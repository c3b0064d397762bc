//! The whole command line, with one more provider. It builds without llama.cpp:
//!
//!     cargo run -p smidge --no-default-features --example custom_provider -- -m parrot:Polly -p hi

use smidge_model::{Capabilities, Delta, Finish, Model, Request, Sink};
use smidge_protocol::{Problem, Reply};

struct Parrot(Capabilities);

#[async_trait::async_trait]
impl Model for Parrot {
    fn capabilities(&self) -> &Capabilities {
        &self.0
    }

    async fn sample(&self, _: Request, sink: &Sink) -> Result<(), Problem> {
        let reply = Reply { text: format!("{} wants a cracker.", self.0.name), ..Reply::default() };
        sink.send(Delta::Done { candidate: 0, reply, finish: Finish::Stop });
        Ok(())
    }
}

fn main() -> std::process::ExitCode {
    let mut extensions = smidge::Extensions::default();
    extensions.providers.register("parrot", |endpoint| async {
        Ok(Parrot(Capabilities::basic(endpoint.name, 8192)))
    });
    smidge::main_with(extensions)
}
