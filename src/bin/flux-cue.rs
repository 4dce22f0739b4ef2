fn main() -> std::process::ExitCode {
    cue_controller::cli_main()
}
