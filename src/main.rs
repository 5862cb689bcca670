fn main() -> std::process::ExitCode {
    anvil::main()
}
