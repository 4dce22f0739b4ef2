fn main() -> std::process::ExitCode {
    cue_controller::controller_main()
}
