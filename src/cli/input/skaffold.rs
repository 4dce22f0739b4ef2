//! Turns the images that Skaffold has built into tags. Two images never silently share a tag.

use std::path::Path;

use serde_json::Value;

use super::documents;
use crate::cli::Result;

/// Reads what `skaffold build --file-output` wrote. Returns each tag's name with its image.
pub fn image_tags(file: &Path) -> Result<Vec<(String, String)>> {
    let documents = documents(file)?;
    let builds = documents.first().and_then(|output| output["builds"].as_array());
    let tags = builds.and_then(|builds| builds.iter().map(image_tag).collect::<Option<Vec<_>>>());
    let file = file.display();
    let tags =
        tags.ok_or_else(|| format!("{file} is not what `skaffold build --file-output` writes"))?;
    for (name, image) in &tags {
        if tags.iter().any(|(other_name, other_image)| other_name == name && other_image != image) {
            return Err(format!(
                "{file}: two images would both be the tag {name}; pass them with -t"
            )
            .into());
        }
    }
    Ok(tags)
}

/// The image `registry.example/team/web-api` gives the tag `web_api`.
fn image_tag(build: &Value) -> Option<(String, String)> {
    let last_element = build["imageName"].as_str()?.rsplit('/').next()?;
    let name = last_element.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    Some((name, build["tag"].as_str()?.to_owned()))
}
