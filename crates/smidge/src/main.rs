fn main() -> std::process::ExitCode {
    smidge::main_with(smidge::Extensions::default())
}
