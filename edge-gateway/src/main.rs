fn main() -> std::process::ExitCode {
    gatecast_edge::cli::main()
}
