//! `flux-cue init`: writes a starter module. It never overwrites a file.

use std::{fs, path::Path};

use crate::cli::{Answer, Result, term};

const FILES: [(&str, &str); 4] = [
    ("cue.mod/module.cue", "module: \"example.com/app\"\nlanguage: version: \"v0.16.0\"\n"),
    ("app.cue", include_str!("starter/app.cue")),
    ("policy.cue", include_str!("starter/policy.cue")),
    ("instance.yaml", include_str!("starter/instance.yaml")),
];

pub fn run(directory: &Path) -> Result {
    for (name, _) in FILES {
        let file = directory.join(name);
        // A dangling symbolic link counts too, since writing would follow it.
        if file.symlink_metadata().is_ok() {
            return Err(format!(
                "{} exists already, so nothing was written; name another directory",
                file.display()
            )
            .into());
        }
    }
    let unwritable = |error| format!("cannot write to {}: {error}", directory.display());
    fs::create_dir_all(directory.join("cue.mod")).map_err(unwritable)?;
    for (name, content) in FILES {
        fs::write(directory.join(name), content).map_err(unwritable)?;
        term::done(&format!("wrote {}", directory.join(name).display()));
    }
    term::step("in that directory, try: flux-cue build -f instance.yaml");
    term::step(
        "for Kubernetes' types, run `flux-cue schemas --cue` there; app.cue shows their use",
    );
    Ok(Answer::Yes)
}
