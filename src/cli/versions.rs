//! Compares the versions of the tools on this machine with those that the controller builds with.

use serde_json::Value;

use crate::{api::TOOL_VERSION, render::ToolName};

/// The tests run with these versions of `cue`.
const TESTED_CUE: [&str; 2] = ["0.16", "0.17"];

/// Returns the version that the controller has noted on its Lease.
pub fn of_controller(lease: &Value, tool: ToolName) -> Option<&str> {
    lease["metadata"]["annotations"][format!("{TOOL_VERSION}{tool}")].as_str()
}

/// Returns a line with both versions. It is an error if a build may differ, or fail here.
pub fn compare(
    tool: ToolName,
    here: Option<&str>,
    controller: Option<&str>,
) -> Result<String, String> {
    let [own, theirs] =
        [here, controller].map(|version| version.unwrap_or("of an unknown version"));
    let line = format!("{tool} is {own} here, and {theirs} in the controller");
    match (here.map(minor), controller.map(minor)) {
        (Some(own), Some(wanted)) if own != wanted => {
            Err(format!("{line}, so a build may differ between them; install {tool} {theirs}"))
        }
        (Some(own), _) if tool == ToolName::Cue && !TESTED_CUE.contains(&own) => {
            Err(format!("{line}; only {} are known to work", TESTED_CUE.join(" and ")))
        }
        _ => Ok(line),
    }
}

fn minor(version: &str) -> &str {
    version.rsplit_once('.').map_or(version, |(minor, _)| minor)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_minor_version_is_a_gap() {
        for (tool, here, controller, warning) in [
            (ToolName::Cue, Some("0.17.0"), Some("0.17.1"), None),
            (ToolName::Cue, Some("0.16.1"), Some("0.17.1"), Some("install cue 0.17.1")),
            (ToolName::Cue, Some("0.18.0"), Some("0.17.1"), Some("install cue 0.17.1")),
            (ToolName::Cue, Some("0.15.4"), None, Some("only 0.16 and 0.17")),
            (ToolName::Sops, Some("3.9.0"), None, None),
            (ToolName::Sops, None, Some("3.13.1"), None),
        ] {
            let found = compare(tool, here, controller).err();
            assert_eq!(found.is_some(), warning.is_some(), "{found:?}");
            assert!(
                found.iter().zip(warning).all(|(found, part)| found.contains(part)),
                "{found:?}"
            );
        }
    }
}
