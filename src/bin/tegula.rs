//! The `tegula` command.

fn main() -> std::process::ExitCode {
    tegula::cli::main(std::env::args_os()).into()
}
