//! Finds the CUE module of a build, and brings one from before 2024 up to what `cue` now demands.

use std::{
    ops::Range,
    path::{Path, PathBuf},
};

use super::{
    Error,
    lexer::{literal, tokens, unquote},
    view::{View, join},
};

/// Builds of old modules give the same output at this version as at the oldest that `cue` takes.
const LANGUAGE: &str = r#"language: version: "v0.16.0""#;
/// Stands in for a module path that `cue` no longer accepts.
const STAND_IN: &str = "module.invalid";

#[derive(Clone)]
pub struct Module {
    pub directory: PathBuf,
    pub has_dependencies: bool,
    /// Whether it declares no language version.
    pub is_old: bool,
    /// The module's path as its own imports spell it, without a major version.
    path: String,
    renamed: bool,
}

impl Module {
    pub fn open(view: &mut View) -> Result<Self, Error> {
        let mut candidates =
            view.path.ancestors().take_while(|directory| directory.starts_with(&view.root));
        let nearest =
            candidates.find(|directory| view.below(&directory.join("cue.mod")).next().is_some());
        let directory = nearest.unwrap_or(&view.root).to_owned();
        let file = directory.join("cue.mod/module.cue");
        let text = if view.has(&file) { view.text(&file)? } else { String::new() };
        let words: Vec<_> = tokens(&text).map(|token| token.text).collect();
        let field = |name: &str| {
            let found = words.windows(3).find(|w| w[0].trim_matches('"') == name && w[1] == ":");
            found.map(|window| window[2])
        };
        let declared = field("module").and_then(unquote).unwrap_or_default();
        let path = declared.split('@').next().unwrap_or_default().to_owned();
        let (is_old, has_dependencies) = (field("language").is_none(), field("deps").is_some());
        let renamed = is_old && !has_dependencies && !is_valid(&path);
        if is_old && has_dependencies {
            view.write(file, format!("{text}\n{LANGUAGE}\n"));
        } else if is_old {
            // Written anew, because unknown fields were allowed then and are errors now.
            let name = literal(&if renamed { STAND_IN } else { &declared }.into());
            view.write(file, format!("module: {name}\n{LANGUAGE}\n"));
        }
        Ok(Self { directory, has_dependencies, is_old, path, renamed })
    }

    /// The directories of this repository from which an import may be served. Generated packages
    /// are left out: they are large, and hold nothing that a build must act on.
    pub fn directories(&self, import: &str) -> impl Iterator<Item = PathBuf> + use<> {
        let path = import.split([':', '@']).next().unwrap_or_default();
        let vendored =
            ["pkg", "usr"].map(|name| join(&self.directory.join("cue.mod").join(name), path));
        let own = self.own(path).and_then(|rest| join(&self.directory, rest));
        vendored.into_iter().chain([own]).flatten()
    }

    /// The edit that makes an import follow the module to its stand-in path.
    pub fn follow(
        &self,
        view: &View,
        import: &str,
        span: &Range<usize>,
    ) -> Option<(Range<usize>, String)> {
        let (path, package) =
            import.split_once(':').unwrap_or((import, import.rsplit('/').next()?));
        let rest = self.own(path).filter(|_| self.renamed)?;
        // A module named `encoding` must not capture `encoding/json`.
        view.below(&join(&self.directory, rest)?).next()?;
        Some((span.clone(), literal(&format!("{STAND_IN}{rest}:{package}").into())))
    }

    pub fn contains(&self, path: &Path) -> bool {
        path.starts_with(&self.directory)
    }

    fn own<'a>(&self, import: &'a str) -> Option<&'a str> {
        let rest = import.strip_prefix(&self.path).filter(|_| !self.path.is_empty())?;
        (rest.is_empty() || rest.starts_with('/')).then_some(rest)
    }
}

fn is_valid(path: &str) -> bool {
    let is_word = |word: &str| {
        !word.is_empty() && word.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit())
    };
    let is_part = |part: &str| part.split(['.', '_', '-']).all(is_word);
    path.split('/').next().is_some_and(|host| host.contains('.')) && path.split('/').all(is_part)
}
