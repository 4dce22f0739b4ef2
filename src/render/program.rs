//! A build's CUE, made ready to run: the edited files, and what to tell `cue` to load.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use tempfile::TempDir;

use super::{
    Error, Inputs,
    lexer::literal,
    module::Module,
    scan::edit,
    survey::{Survey, Unit, is_tool},
    tags::Injector,
    view::View,
};

/// The start of the name of each file that we add to a package.
pub const GENERATED: &str = "cue-controller.";

#[derive(Clone)]
pub struct Program {
    pub view: View,
    pub module: Module,
    pub units: Vec<Unit>,
    /// The tags for the command line.
    pub tags: Vec<(String, Option<String>)>,
    /// The tag variables that the result depends on.
    pub variables: BTreeSet<String>,
    reachable: BTreeSet<PathBuf>,
}

/// The directory in which the tree's paths are found for one run of `cue`.
pub struct Workspace {
    pub top: PathBuf,
    _copy: Option<TempDir>,
}

impl Program {
    pub fn new(
        mut view: View,
        module: Module,
        survey: Survey,
        inputs: &Inputs,
        has_command: bool,
    ) -> Result<Self, Error> {
        let mut injector = Injector::new(inputs);
        let loose = survey.units.iter().find(|unit| !unit.loose.is_empty());
        for (file, scan) in &survey.scans {
            let mut edits: Vec<_> = scan
                .imports
                .iter()
                .filter_map(|(path, span)| module.follow(&view, path, span))
                .collect();
            for field in scan.tags.iter().filter(|_| survey.own.contains(file)) {
                edits.extend(injector.edits(field)?);
            }
            // With a package they can refer to each other, and to what we add. Lines keep their numbers.
            if let Some(unit) =
                loose.filter(|unit| scan.package.is_none() && unit.loose.contains(file))
            {
                edits.push((scan.body..scan.body, format!("package {}, ", unit.package)));
            }
            if !edits.is_empty() {
                view.write(file.clone(), edit(&view.text(file)?, edits));
            }
        }
        let (tags, variables) = (injector.arguments()?, injector.variables);
        let mut program = Self {
            view,
            module,
            units: survey.units,
            tags,
            variables,
            reachable: survey.reachable,
        };
        for unit in program.units.clone().iter().filter(|unit| unit.loose.is_empty()) {
            // `cue` refuses a directory without a file of the package, even if its parents have some.
            let is_in_it =
                |file: &PathBuf| file.parent() == Some(&unit.directory) && !is_tool(file);
            if !survey.own.iter().any(is_in_it) {
                program.view.write(
                    unit.directory.join(format!("{GENERATED}{}.cue", unit.package)),
                    format!("package {}\n", unit.package),
                );
            }
        }
        if let Some(values) = &inputs.values {
            program.add_file("values", "", &format!("values: {}", literal(values)));
        }
        if has_command
            && survey.own.iter().any(|file| is_tool(file) && !survey.scans[file].tags.is_empty())
        {
            // Gates and policy run without the tool files.
            program.use_all_tags();
        }
        Ok(program)
    }

    /// Keeps `cue` from refusing a tag that only files which it does not load this time would use.
    pub fn use_all_tags(&mut self) {
        for (index, (name, value)) in self.tags.clone().iter().enumerate() {
            match value {
                Some(_) => self.add_file(
                    &format!("tag{index}"),
                    "",
                    &format!("_zzTag{index}: _ @tag({name})"),
                ),
                None => self.add_file(&format!("tag{index}"), &format!("@if({name})"), ""),
            }
        }
    }

    /// Adds a file to every unit. `head` goes before the package clause.
    pub fn add_file(&mut self, name: &str, head: &str, body: &str) {
        for unit in &mut self.units {
            let kind = if unit.loose.is_empty() { &unit.package } else { "files" };
            let file = unit.directory.join(format!("{GENERATED}{name}.{kind}.generated.cue"));
            self.view.write(file.clone(), format!("{head}\npackage {}\n{body}\n", unit.package));
            if !unit.loose.is_empty() {
                unit.loose.push(file);
            }
        }
    }

    /// How each unit is named on the command line, from `path`.
    pub fn arguments(&self) -> Vec<String> {
        let relative = |target: &Path| {
            let shared = self
                .view
                .path
                .ancestors()
                .enumerate()
                .find_map(|(up, parent)| Some((up, target.strip_prefix(parent).ok()?)));
            let (up, rest) = shared.unwrap_or((0, target));
            let text = format!(
                "{}{}",
                if up == 0 { "./".to_owned() } else { "../".repeat(up) },
                rest.display()
            );
            text.trim_end_matches('/').to_owned()
        };
        let named = self.units.iter().flat_map(|unit| match &unit.loose[..] {
            [] => vec![format!("{}:{}", relative(&unit.directory), unit.package)],
            files => files.iter().map(|file| relative(file)).collect(),
        });
        named.collect()
    }

    /// The shared tree itself if nothing differs from it, else a private copy made of hard links.
    pub fn workspace(&self, parent: &Path) -> Result<Workspace, Error> {
        let view = &self.view;
        if view.edits.is_empty() && !view.excludes_any() && view.tree.is_exact() {
            return Ok(Workspace { top: view.tree.path().to_owned(), _copy: None });
        }
        let vendored = view.below(&self.module.directory.join("cue.mod"));
        // Even a hard link changes a file of someone else's: its link count and its time of change.
        self.lay_out(parent, self.reachable.iter().chain(vendored), view.tree.is_exact())
    }

    /// A copy of all of `root` that may be written to.
    pub fn real_copy(&self, parent: &Path) -> Result<Workspace, Error> {
        self.lay_out(parent, self.view.below(&self.view.root), false)
    }

    fn lay_out<'a>(
        &'a self,
        parent: &Path,
        files: impl Iterator<Item = &'a PathBuf>,
        may_link: bool,
    ) -> Result<Workspace, Error> {
        let (view, copy) = (&self.view, tempfile::tempdir_in(parent)?);
        let files: BTreeSet<_> = files.chain(view.edits.keys()).collect();
        let directories: BTreeSet<_> =
            files.iter().filter_map(|file| file.parent()).chain([&*view.path]).collect();
        for directory in directories {
            fs::create_dir_all(copy.path().join(directory))?;
        }
        for file in files {
            let (from, to) = (view.tree.path().join(file), copy.path().join(file));
            match view.edits.get(file) {
                Some(content) => fs::write(to, content)?,
                None if may_link && fs::hard_link(&from, &to).is_ok() => {}
                None => _ = fs::copy(from, to)?,
            }
        }
        Ok(Workspace { top: copy.path().to_owned(), _copy: Some(copy) })
    }
}
