//! Reads a kustomization file, and lists what it refers to.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::Error;
use crate::render::{self, documents, overlay::Overlay};

pub const NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// These are the fields that kustomize 5.8 knows.
pub const FIELDS: &str = "apiVersion kind metadata openapi namePrefix nameSuffix namespace \
    commonLabels labels commonAnnotations patchesStrategicMerge patchesJson6902 patches images \
    imageTags replacements replicas vars sortOptions resources components crds bases \
    configMapGenerator secretGenerator helmGlobals helmCharts helmChartInflationGenerator \
    generatorOptions configurations generators transformers validators buildMetadata";

/// These fields configure built-in plugins, whose own settings may name any file.
const PLUGINS: [&str; 3] = ["generators", "transformers", "validators"];

pub struct Kustomization {
    pub file: PathBuf,
    /// Messages call it this: its file, or the part of the spec that it was made from.
    pub name: String,
    /// The known fields are spelt as in [`FIELDS`].
    pub fields: Value,
    /// This many of the last `patches` and `components` are the spec's.
    pub from_spec: FromSpec,
}

#[derive(Default)]
pub struct FromSpec {
    pub patches: usize,
    pub components: usize,
}

/// What kustomize does with a path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// A file of manifests or patches, or a folder with a kustomization.
    Manifests,
    /// The same, unless the text is a manifest itself.
    ManifestsOrInline,
    SecretData,
    OtherData,
}

/// Returns the kustomization file of a folder, if it has one.
pub fn find(overlay: &Overlay, directory: &Path) -> Option<PathBuf> {
    NAMES.iter().map(|name| directory.join(name)).find(|file| overlay.has(file))
}

impl Kustomization {
    pub fn read(overlay: &Overlay, file: PathBuf) -> Result<Self, render::Error> {
        let name = file.display().to_string();
        let fields = match &mut documents::values(&name, &overlay.read(&file)?)?[..] {
            [] => Map::new(),
            // kustomize reads only the first document.
            [Value::Object(fields), ..] => std::mem::take(fields),
            _ => return Err(Error::NotOneMap(file).into()),
        };
        let spelt = |key: String| {
            FIELDS.split_whitespace().find(|known| is_key(&key, known)).map_or(key, str::to_owned)
        };
        let fields = fields.into_iter().map(|(key, field)| (spelt(key), field)).collect();
        Ok(Self { file, name, fields: Value::Object(fields), from_spec: FromSpec::default() })
    }

    pub fn directory(&self) -> &Path {
        self.file.parent().unwrap_or(Path::new(""))
    }

    pub fn list(&self, field: &str) -> &[Value] {
        self.fields[field].as_array().map_or(&[], Vec::as_slice)
    }

    pub fn texts(&self, field: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.list(field).iter().filter_map(Value::as_str)
    }

    pub fn has_plugins(&self) -> bool {
        PLUGINS.iter().any(|field| !self.list(field).is_empty())
    }

    /// Returns every text that kustomize may take for a path or a URL.
    pub fn references(&self) -> Vec<(Role, &str)> {
        let mut found = Vec::new();
        let mut add = |role, texts: &mut dyn Iterator<Item = _>| {
            found.extend(texts.filter(|text: &&str| !text.is_empty()).map(|text| (role, text)));
        };
        for field in ["resources", "bases", "components"] {
            add(Role::Manifests, &mut self.texts(field));
        }
        for field in ["patches", "patchesJson6902", "replacements"] {
            add(Role::Manifests, &mut self.list(field).iter().flat_map(|it| texts_at(it, "path")));
        }
        for field in PLUGINS.into_iter().chain(["patchesStrategicMerge"]) {
            add(Role::ManifestsOrInline, &mut self.texts(field));
        }
        for (field, role) in
            [("secretGenerator", Role::SecretData), ("configMapGenerator", Role::OtherData)]
        {
            for generator in self.list(field) {
                let without_key = |text| str::split_once(text, '=').map_or(text, |(_, file)| file);
                add(role, &mut texts_at(generator, "files").map(without_key));
                add(role, &mut texts_at(generator, "envs").chain(texts_at(generator, "env")));
            }
        }
        add(Role::OtherData, &mut self.texts("crds").chain(self.texts("configurations")));
        add(Role::OtherData, &mut texts_at(&self.fields["openapi"], "path"));
        found
    }
}

/// Returns the text, or the list of texts, under a key of a map.
fn texts_at<'a>(map: &'a Value, name: &'a str) -> impl Iterator<Item = &'a str> {
    let fields = map.as_object().into_iter().flatten().filter(move |(key, _)| is_key(key, name));
    let items =
        |field: &'a Value| field.as_array().map_or(std::slice::from_ref(field), Vec::as_slice);
    fields.flat_map(move |(_, field)| items(field)).filter_map(Value::as_str)
}

/// Go matches keys in any case, by Unicode's rules, in which `ſ` is an `s`.
pub fn is_key(key: &str, name: &str) -> bool {
    key.to_uppercase().to_lowercase().eq_ignore_ascii_case(name)
}
