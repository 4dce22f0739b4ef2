//! Finds out whether an instance's values reach nothing, which is most likely a mistake.

use super::{Literal, ValuesPath};
use crate::{
    api::Spec,
    render::{
        Error,
        cue::{self, Program},
        job::Job,
        lexer::tokens,
    },
    runtime::blocking,
};

/// Returns the warning, if one is due. The program must not have been given the values yet.
pub async fn unused(
    job: &Job,
    program: Option<&Program>,
    values: &Literal,
) -> Result<Option<String>, Error> {
    let spec = &job.spec;
    if *values == Literal::default() {
        return Ok(None);
    }
    let Some(program) = program else {
        let warning = "the instance has values, but runs no CUE; set spec.expressions or \
                       spec.timoni, or for ${var} in manifests use spec.postBuild";
        return Ok(Some(warning.to_owned()));
    };
    let path = ValuesPath::of(spec)?.expression();
    if is_in_spec(spec, &path) || is_in_files(program, &path).await? {
        return Ok(None);
    }
    Ok(cue::is_undeclared(job, program, &path).await?.then(|| {
        format!(
            "the values are not used, since the package has no field {path}; declare it, or name \
             another in spec.valuesPath"
        )
    }))
}

/// Most packages plainly declare the path or refer to it, which saves asking `cue`.
async fn is_in_files(program: &Program, path: &str) -> Result<bool, Error> {
    let (program, path) = (program.clone(), path.to_owned());
    blocking(move || {
        for file in program.own.iter() {
            let text = program.overlay.text(file)?;
            let declares =
                |line: &str| line.strip_prefix(&path).is_some_and(|it| it.starts_with(':'));
            if text.lines().any(declares) || text.contains(&format!(" {path}.")) {
                return Ok(true);
            }
        }
        Ok(false)
    })
    .await
}

fn is_in_spec(spec: &Spec, path: &str) -> bool {
    let first = tokens(path).next().map(|token| token.text);
    let gates = spec.gates.iter().map(|gate| &gate.expr);
    let schema = spec.validate.iter().map(|validate| &validate.schema);
    let expressions = spec.expressions.iter().chain(gates).chain(schema);
    expressions.flat_map(|text| tokens(text)).any(|token| Some(token.text) == first)
}
