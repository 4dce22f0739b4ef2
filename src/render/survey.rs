//! Works out, as `cue` will, which packages and files a build loads.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use super::{
    Error, Inputs,
    module::Module,
    scan::{Embed, Scan},
    sops,
    view::{View, file_name, glob, join, show},
};
use crate::{api::Spec, text::list};

/// One argument of `cue`, or all the loose files together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unit {
    pub directory: PathBuf,
    pub package: String,
    /// Empty for a package.
    pub loose: Vec<PathBuf>,
}

#[derive(Default)]
pub struct Survey {
    /// Packages first.
    pub units: Vec<Unit>,
    pub scans: BTreeMap<PathBuf, Scan>,
    /// The files of the units themselves, which alone take tags.
    pub own: BTreeSet<PathBuf>,
    pub embedded: BTreeSet<PathBuf>,
    /// Every file that `cue` may open, outside `cue.mod`.
    pub reachable: BTreeSet<PathBuf>,
}

struct Surveyor<'a> {
    view: &'a View,
    module: &'a Module,
    inputs: &'a Inputs,
    has_command: bool,
    found: Survey,
}

impl Survey {
    /// Fails with [`Error::Encrypted`] at the first file that must be decrypted to go on.
    pub fn of(view: &View, module: &Module, spec: &Spec, inputs: &Inputs) -> Result<Self, Error> {
        let mut surveyor = Surveyor {
            view,
            module,
            inputs,
            has_command: spec.command.is_some(),
            found: Self::default(),
        };
        let default = [".".to_owned()];
        let all = if spec.inputs.is_empty() { &default[..] } else { &spec.inputs };
        let (loose, packages): (Vec<_>, Vec<_>) =
            all.iter().partition(|input| Path::new(input).extension().is_some_and(|e| e == "cue"));
        for input in packages {
            let (path, package) = input.rsplit_once(':').unwrap_or((input, &spec.package));
            surveyor.add_packages(path, package)?;
        }
        surveyor.add_loose(&loose)?;
        surveyor.follow()?;
        Ok(surveyor.found)
    }
}

impl Surveyor<'_> {
    fn locate(&self, input: &str) -> Result<PathBuf, Error> {
        let path = join(&self.view.path, input).filter(|path| self.module.contains(path));
        path.ok_or_else(|| Error::Invalid(format!("spec.inputs {input:?} leads out of the module")))
    }

    fn add_packages(&mut self, input: &str, wanted: &str) -> Result<(), Error> {
        let Some(top) = input.strip_suffix("...") else {
            let directory = self.locate(input)?;
            if !self.view.tree.has_directory(&directory) {
                return Err(Error::Missing(format!(
                    "spec.inputs {input:?} is neither a directory nor a .cue file"
                )));
            }
            let package = self.package_of(&directory, wanted)?;
            return self.add_unit(directory, package);
        };
        let top = self.locate(top)?;
        let view = self.view;
        let is_searched = |directory: &&Path| {
            directory.ancestors().take_while(|inner| *inner != top).all(|inner| {
                let name = file_name(inner);
                let is_module = view.below(&inner.join("cue.mod")).next().is_some();
                !(name.starts_with(['.', '_']) || name == "cue.mod" || is_module)
            })
        };
        let directories: BTreeSet<_> = view
            .below(&top)
            .filter(|file| is_source(file))
            .filter_map(|file| file.parent())
            .collect();
        let mut matched = false;
        for directory in directories.into_iter().filter(is_searched) {
            let packages = self.packages_in(directory)?;
            if packages.contains(wanted) || (wanted.is_empty() && !packages.is_empty()) {
                let package = self.package_of(directory, wanted)?;
                self.add_unit(directory.to_owned(), package)?;
                matched = true;
            }
        }
        let name = if wanted.is_empty() { String::new() } else { format!(" named {wanted:?}") };
        matched.then_some(()).ok_or_else(|| {
            Error::Missing(format!("spec.inputs {input:?} matches no CUE package{name}"))
        })
    }

    /// A directory of YAML alone takes its package from its parents.
    fn package_of(&mut self, directory: &Path, wanted: &str) -> Result<String, Error> {
        let mut others = BTreeSet::new();
        for parent in directory.ancestors().take_while(|parent| self.module.contains(parent)) {
            let mut packages = self.packages_in(parent)?;
            if packages.contains(wanted) {
                return Ok(wanted.to_owned());
            }
            if wanted.is_empty() && packages.len() > 1 {
                let (place, names) = (show(parent), list(packages));
                return Err(Error::Invalid(format!(
                    "{place} holds several CUE packages ({names}); name one in spec.package"
                )));
            }
            if let Some(only) = packages.first().filter(|_| wanted.is_empty()) {
                return Ok(only.clone());
            }
            others.append(&mut packages);
        }
        let directory = directory.to_owned();
        Err(if others.is_empty() {
            Error::NoPackage { directory }
        } else {
            Error::NoSuchPackage { directory, package: wanted.to_owned(), others }
        })
    }

    fn add_unit(&mut self, directory: PathBuf, package: String) -> Result<(), Error> {
        for parent in directory.ancestors().take_while(|parent| self.module.contains(parent)) {
            let files = self.loaded(parent)?.into_iter().filter(|(_, name)| *name == package);
            self.found.own.extend(files.map(|(file, _)| file));
        }
        let unit = Unit { directory, package, loose: Vec::new() };
        if !self.found.units.contains(&unit) {
            self.found.units.push(unit);
        }
        Ok(())
    }

    fn add_loose(&mut self, inputs: &[&String]) -> Result<(), Error> {
        let (mut loose, mut package) = (Vec::new(), None);
        for input in inputs {
            let file = self.locate(input)?;
            if !self.view.has(&file) {
                return Err(Error::Missing(format!("spec.inputs {input:?}: no such file")));
            }
            package = package.or(self.scan(&file)?.package.clone());
            self.found.own.insert(file.clone());
            loose.push(file);
        }
        if !loose.is_empty() {
            let package = package.unwrap_or_else(|| "loose".to_owned());
            self.found.units.push(Unit { directory: self.view.path.clone(), package, loose });
        }
        Ok(())
    }

    /// Follows imports and embeds from the units' files.
    fn follow(&mut self) -> Result<(), Error> {
        let mut queue: Vec<_> = self.found.own.iter().cloned().collect();
        let (mut seen, mut visited) = (self.found.own.clone(), BTreeSet::new());
        while let Some(file) = queue.pop() {
            self.add_embeds(&file)?;
            let imports: Vec<_> =
                self.scan(&file)?.imports.iter().map(|(path, _)| path.clone()).collect();
            for import in imports {
                let path = import.split([':', '@']).next().unwrap_or_default();
                let name = import
                    .split_once(':')
                    .map_or(path.rsplit('/').next().unwrap_or(path), |(_, name)| name);
                for directory in self.module.directories(&import) {
                    if !visited.insert((directory.clone(), name.to_owned()))
                        || self.view.below(&directory).next().is_none()
                    {
                        continue;
                    }
                    for parent in
                        directory.ancestors().take_while(|parent| self.module.contains(parent))
                    {
                        let files =
                            self.loaded(parent)?.into_iter().filter(|(_, package)| package == name);
                        queue.extend(
                            files.map(|(file, _)| file).filter(|file| seen.insert(file.clone())),
                        );
                    }
                }
            }
        }
        Ok(())
    }

    fn add_embeds(&mut self, file: &Path) -> Result<(), Error> {
        let (view, directory) = (self.view, file.parent().unwrap_or(Path::new("")));
        let mut embedded = Vec::new();
        for embed in &self.scan(file)?.embeds {
            match embed {
                Embed::File(name) => {
                    embedded.extend(join(directory, name).filter(|file| view.has(file)));
                }
                Embed::Glob(pattern) => {
                    let matcher = glob("@embed", directory, pattern)?;
                    let is_hidden = |file: &Path| {
                        file_name(file).starts_with('.')
                            && !file_name(Path::new(pattern)).starts_with('.')
                    };
                    embedded.extend(
                        view.below(directory)
                            .filter(|file| matcher.is_match(file) && !is_hidden(file))
                            .cloned(),
                    );
                }
            }
        }
        if !self.scan(file)?.embeds.is_empty() {
            // All of it, so that `cue` decides what a glob matches.
            self.found.reachable.extend(view.below(directory).cloned());
        }
        for file in embedded {
            self.refuse_ciphertext(&file)?;
            self.found.embedded.insert(file);
        }
        Ok(())
    }

    fn packages_in(&mut self, directory: &Path) -> Result<BTreeSet<String>, Error> {
        Ok(self.loaded(directory)?.into_iter().map(|(_, package)| package).collect())
    }

    /// The files that `cue` loads from a directory, each with its package.
    fn loaded(&mut self, directory: &Path) -> Result<Vec<(PathBuf, String)>, Error> {
        let (view, inputs, has_command, mut loaded) =
            (self.view, self.inputs, self.has_command, Vec::new());
        for file in view
            .within(directory)
            .into_iter()
            .filter(|file| is_source(file) || (has_command && is_tool(file)))
        {
            let scan = self.scan(file)?;
            let package =
                scan.package.clone().filter(|_| scan.is_loaded(&|name| inputs.has_bare_tag(name)));
            loaded.extend(package.map(|package| (file.clone(), package)));
        }
        Ok(loaded)
    }

    fn scan(&mut self, file: &Path) -> Result<&Scan, Error> {
        if !self.found.scans.contains_key(file) {
            let scan = Scan::of(&self.view.text(file)?);
            // Ciphertext has no package clause, so `cue` would pass over it without a word.
            if scan.package.is_none() {
                self.refuse_ciphertext(file)?;
            }
            self.found.scans.insert(file.to_owned(), scan);
            self.found.reachable.insert(file.to_owned());
        }
        Ok(&self.found.scans[file])
    }

    fn refuse_ciphertext(&self, file: &Path) -> Result<(), Error> {
        let is_plain =
            self.view.edits.contains_key(file) || sops::detect(&self.view.read(file)?).is_none();
        if is_plain { Ok(()) } else { Err(Error::Encrypted(file.display().to_string())) }
    }
}

pub fn is_tool(file: &Path) -> bool {
    file_name(file).ends_with("_tool.cue") && !file_name(file).starts_with(['.', '_'])
}

fn is_source(file: &Path) -> bool {
    let stem = file_name(file).strip_suffix(".cue");
    stem.is_some_and(|stem| {
        !stem.starts_with(['.', '_']) && !stem.ends_with("_tool") && !stem.ends_with("_test")
    })
}
