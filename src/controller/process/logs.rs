//! Logs in Flux's two formats, so that `flux logs` can read them.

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
    // Only our own: kube logs whole responses, which may be Secrets.
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    let _ = tracing_subscriber::registry().with(encoding).with(ours).try_init();
}

#[derive(Clone, Default)]
struct Fields(Vec<(&'static str, String)>);

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.push((field.name(), value.to_owned()));
    }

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
        let mut fields = context
            .event_span(event)
            .and_then(|span| span.extensions().get::<Fields>().cloned())
            .unwrap_or_default();
        event.record(&mut fields);
        let mut fields: Map<_, _> =
            fields.0.into_iter().map(|(name, value)| (name.to_owned(), value.into())).collect();
        let message = fields.remove("message").unwrap_or_else(|| "".into());
        let (level, time) = (
            event.metadata().level().as_str().to_lowercase(),
            format!("{:.3}", jiff::Timestamp::now()),
        );
        let line = match self {
            Self::Json => {
                let rest = fields.into_iter().fold(String::new(), |rest, (name, value)| {
                    rest + &format!(",\"{name}\":{value}")
                });
                format!("{{\"level\":\"{level}\",\"ts\":\"{time}\",\"msg\":{message}{rest}}}\n")
            }
            // Users' text must not be able to forge a line.
            Self::Console => format!(
                "{time}\t{level}\t{}\t{}\n",
                message.as_str().unwrap_or_default().replace(char::is_control, " "),
                Value::from(fields)
            ),
        };
        let _ = std::io::stderr().write_all(line.as_bytes());
    }
}
