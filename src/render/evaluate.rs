//! Evaluates an instance's expressions and gates, in one `cue` process.

use serde_json::Value;

use super::{
    Declared, Error, blocking,
    cue::{Answer, Complaint, Cue, failure},
    lexer::{Kind, is_one_expression, tokens},
    objects,
    program::Program,
};

#[derive(Default)]
pub struct Evaluated {
    pub objects: Vec<Declared>,
    /// A sentence on each gate that is not open.
    pub closed_gates: Vec<String>,
}

/// A failed expression leaves a gap in the output, so each value goes under a label of its own.
struct Question<'a> {
    label: String,
    text: &'a str,
    gate: Option<&'a str>,
}

pub async fn evaluate(cue: &Cue<'_>, program: &Program) -> Result<Evaluated, Error> {
    let (whole, expressions): (Vec<_>, Vec<_>) =
        cue.spec.expressions.iter().partition(|text| text.trim() == ".");
    let expressions = expressions.into_iter().map(|text| (text, None));
    let gates = cue.spec.gates.iter().map(|gate| (&gate.expr, Some(gate.name.as_str())));
    let questions = expressions.chain(gates).enumerate();
    let questions: Vec<_> = questions
        .map(|(index, (text, gate))| Question { label: format!("zz{index}"), text, gate })
        .collect();
    let mut evaluated = Evaluated::default();
    if !questions.is_empty() {
        let (program, arguments) = ask(program, &questions)?;
        let answer = cue.eval(&program, &arguments).await?;
        blocking(|| read(&program, &questions, answer, &mut evaluated))?;
    }
    // No expression stands for the whole package, so that takes a process of its own.
    if !whole.is_empty() {
        let answer = cue.eval(program, &[]).await?;
        if !answer.succeeded {
            return Err(failure(program, "", &answer.complaints));
        }
        for (value, place) in answer.values.into_iter().zip(places(program)) {
            blocking(|| objects::in_package(value, &place, &mut evaluated.objects))?;
        }
    }
    Ok(evaluated)
}

fn ask(program: &Program, questions: &[Question]) -> Result<(Program, Vec<String>), Error> {
    // The first one cannot fail, and so marks where each package's answers begin.
    let (mut arguments, mut aliases) = (vec!["true".to_owned()], Vec::new());
    for Question { label, text, .. } in questions {
        if !is_one_expression(text) {
            return Err(Error::Invalid(format!("{text:?} is not one CUE expression")));
        }
        let mut tokens = tokens(text);
        let selects = |token: super::lexer::Token| matches!(token.text, "." | "[");
        match tokens
            .next()
            .filter(|first| first.kind == Kind::Text && tokens.next().is_none_or(selects))
        {
            // A path may start with a quoted label, which only an alias in a file can reach.
            Some(first) => {
                aliases.push(format!(
                    "{label}={}: _\n_{label}: {label}{}",
                    first.text,
                    &text[first.span.end..]
                ));
                arguments.push(format!("{{\"{label}\": _{label}}}"));
            }
            None => arguments.push(format!("{{\"{label}\": {text}\n}}")),
        }
    }
    let mut program = program.clone();
    if !aliases.is_empty() {
        program.add_file("expressions", "", &aliases.join("\n"));
    }
    Ok((program, arguments))
}

/// What messages put before a CUE path, for each value that `cue` gives.
fn places(program: &Program) -> Vec<String> {
    let are_apart =
        program.units.len() > 1 && program.units.iter().all(|unit| unit.loose.is_empty());
    if are_apart {
        program.arguments().iter().map(|name| format!("{name}: ")).collect()
    } else {
        vec![String::new()]
    }
}

fn read(
    program: &Program,
    questions: &[Question],
    mut answer: Answer,
    into: &mut Evaluated,
) -> Result<(), Error> {
    let places = places(program);
    let packages: Vec<_> = answer.values.split_mut(Value::is_boolean).skip(1).collect();
    if packages.len() != places.len() {
        return Err(failure(program, "", &answer.complaints));
    }
    for (values, place) in packages.into_iter().zip(&places) {
        for question in questions {
            let Question { label, text, gate } = question;
            let value = values.iter_mut().find_map(|value| value.get_mut(label)).map(Value::take);
            let complaints = || {
                answer
                    .complaints
                    .iter()
                    .filter_map(|complaint| about(question, complaint))
                    .collect::<Vec<_>>()
            };
            match (value, gate) {
                (Some(value), None) => {
                    objects::in_value(value, &format!("{place}{text}"), &mut into.objects)?;
                }
                (None, None) => {
                    return Err(failure(
                        program,
                        &format!("{place}expression {text:?}: "),
                        &complaints(),
                    ));
                }
                (Some(Value::Bool(true)), Some(_)) => {}
                (Some(Value::Bool(false)), Some(gate)) => into
                    .closed_gates
                    .push(format!("{place}gate {gate:?} is closed: {text} is false")),
                (Some(_), Some(gate)) => into
                    .closed_gates
                    .push(format!("{place}gate {gate:?} is closed: {text} is not a boolean")),
                (None, Some(gate)) => {
                    let complaints = complaints();
                    let is_misspelt = |complaint: &Complaint| complaint.text.contains("not found");
                    let Some(why) = complaints.first().filter(|why| !is_misspelt(why)) else {
                        return Err(failure(
                            program,
                            &format!("{place}gate {gate:?}: "),
                            &complaints,
                        ));
                    };
                    into.closed_gates.push(format!("{place}gate {gate:?} is closed: {}", why.text));
                }
            }
        }
    }
    Ok(())
}

/// The complaint in the user's terms, unless it is about another question.
fn about(question: &Question, complaint: &Complaint) -> Option<Complaint> {
    let text = match split_label(&complaint.text) {
        Some((label, _)) if label != question.label => return None,
        Some((_, rest)) => rest
            .strip_prefix(": ")
            .map_or_else(|| format!("{}{rest}", question.text), str::to_owned),
        None => complaint.text.clone(),
    };
    Some(Complaint { text, positions: complaint.positions.clone(), ..*complaint })
}

/// Splits one of our labels, `zz` and a number, from the start of a message.
pub fn split_label(text: &str) -> Option<(&str, &str)> {
    let text = text.trim_start_matches(['"', '_']);
    let digits = text.strip_prefix("zz")?.bytes().take_while(u8::is_ascii_digit).count();
    let (label, rest) = text.split_at(2 + digits);
    (digits > 0).then(|| (label, rest.trim_start_matches('"')))
}
