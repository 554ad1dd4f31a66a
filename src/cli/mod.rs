//! The command line.

pub fn main() -> std::process::ExitCode {
    let args: Vec<_> = std::env::args_os().skip(1).collect();
    match args.as_slice() {
        [command, job] if command == "exec" => crate::launch::supervise(job.as_ref()),
        _ => std::process::ExitCode::SUCCESS,
    }
}
