//! Bounds the memory that parsed values take, which can be a hundred times that of their text.

use serde_json::Value;

use super::Error;

/// Ten times what 5,000 Deployments take.
pub const MOST: usize = 512 << 20;
pub const CONTAINER: usize = 640;
pub const SCALAR: usize = 64;
pub const EXCEEDED: &str =
    "its values would take more than 512Mi of memory; split it between instances";

pub fn of(value: &Value) -> usize {
    match value {
        Value::Object(fields) => {
            CONTAINER + fields.iter().map(|(key, field)| key.len() + of(field)).sum::<usize>()
        }
        Value::Array(items) => SCALAR + items.iter().map(of).sum::<usize>(),
        Value::String(text) => SCALAR + text.len(),
        _ => SCALAR,
    }
}

/// What JSON will take, told before it is parsed.
pub fn of_json(text: &[u8]) -> usize {
    let (mut weight, mut in_string, mut is_escaped) = (0, false, false);
    for byte in text {
        match byte {
            _ if std::mem::take(&mut is_escaped) => {}
            b'\\' if in_string => is_escaped = true,
            b'"' => in_string = !in_string,
            _ if in_string => weight += 1,
            b'{' => weight += CONTAINER,
            b',' | b'[' | b'\n' => weight += SCALAR / 2,
            _ => {}
        }
    }
    weight
}

pub fn check(what: &str, weight: usize) -> Result<(), Error> {
    if weight > MOST { Err(Error::Invalid(format!("{what}: {EXCEEDED}"))) } else { Ok(()) }
}
