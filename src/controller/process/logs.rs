//! Writes the log in Flux's two formats, so that `flux logs` can read it. Each entry is one line.

use std::io::Write;

use serde_json::{Map, Value};
use tracing::{
    Subscriber,
    field::{Field, Visit},
    span,
};
use tracing_subscriber::{
    Layer, filter::Targets, layer::Context, prelude::*, registry::LookupSpan,
};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Level {
    Trace,
    Debug,
    Info,
    Error,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Encoding {
    Json,
    Console,
}

pub fn init(level: Level, encoding: Encoding) {
    let level = match level {
        Level::Trace => tracing::Level::TRACE,
        Level::Debug => tracing::Level::DEBUG,
        Level::Info => tracing::Level::INFO,
        Level::Error => tracing::Level::ERROR,
    };
    // Only this crate's entries are logged, because kube logs whole responses, which may be Secrets.
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    let _ = tracing_subscriber::registry().with(encoding).with(ours).try_init();
}

/// The fields of a span or an event, as text.
#[derive(Clone, Default)]
struct Fields(Vec<(&'static str, String)>);

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.push((field.name(), value.to_owned()));
    }

    // `tracing` passes messages and `%` fields here too, wrapped so that they print as `Display`.
    fn record_debug(&mut self, field: &Field, value: &dyn std::fmt::Debug) {
        self.0.push((field.name(), format!("{value:?}")));
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Encoding {
    fn on_new_span(&self, attributes: &span::Attributes, id: &span::Id, context: Context<S>) {
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        if let Some(span) = context.span(id) {
            span.extensions_mut().insert(fields);
        }
    }

    fn on_event(&self, event: &tracing::Event, context: Context<S>) {
        // An event inherits the fields of its span, which name the object being reconciled.
        let mut fields = context
            .event_span(event)
            .and_then(|span| span.extensions().get::<Fields>().cloned())
            .unwrap_or_default();
        event.record(&mut fields);
        let line = self.line(*event.metadata().level(), jiff::Timestamp::now(), fields);
        // One write keeps the lines of different threads apart. A failure cannot be logged.
        let _ = std::io::stderr().write_all(line.as_bytes());
    }
}

impl Encoding {
    fn line(self, level: tracing::Level, time: jiff::Timestamp, fields: Fields) -> String {
        let level = level.as_str().to_lowercase();
        let mut fields: Map<_, _> =
            fields.0.into_iter().map(|(name, value)| (name.to_owned(), value.into())).collect();
        let message = fields.remove("message").unwrap_or_else(|| "".into());
        match self {
            // The object is written by hand, so that it starts with Flux's three keys.
            Self::Json => {
                let mut members = vec![
                    format!(r#""level":"{level}""#),
                    format!(r#""ts":"{time:.3}""#),
                    format!(r#""msg":{message}"#),
                ];
                members.extend(fields.iter().map(|(name, value)| format!(r#""{name}":{value}"#)));
                format!("{{{}}}\n", members.join(","))
            }
            // Control characters are replaced, so that a user's text cannot forge a line.
            Self::Console => {
                let message = message.as_str().unwrap_or_default().replace(char::is_control, " ");
                format!("{time:.3}\t{level}\t{message}\t{}\n", Value::from(fields))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_is_one_line_in_either_encoding() {
        let cases = [
            (
                Encoding::Json,
                r#"{"level":"info","ts":"1970-01-01T00:00:00.000Z","msg":"a\nb","name":"web"}"#,
            ),
            (Encoding::Console, "1970-01-01T00:00:00.000Z\tinfo\ta b\t{\"name\":\"web\"}"),
        ];
        for (encoding, expected) in cases {
            let fields = Fields(vec![("message", "a\nb".into()), ("name", "web".into())]);
            let line = encoding.line(tracing::Level::INFO, jiff::Timestamp::UNIX_EPOCH, fields);
            assert_eq!(line, format!("{expected}\n"));
        }
    }
}
