//! Feeds JSON to the tree. A YAML parser won't do: values may follow each other with no `---` between them.

use serde::de::IgnoredAny;
use serde_json::{Deserializer, Value};

use super::{
    Dialect, Fault,
    tree::{Builder, NO_ANCHOR},
};

/// Whether `text` is a run of JSON values; `None` if it does not even open like an object.
pub(super) fn check(text: &str) -> Option<Result<(), Fault>> {
    text.trim_start().starts_with('{').then(|| {
        let mut values = Deserializer::from_str(text).into_iter::<IgnoredAny>();
        values.try_for_each(|value| value.map(drop)).map_err(|error| fault(error.line(), &error))
    })
}

/// Whether the first key is in double quotes, as it seldom is in YAML.
pub(super) fn is_meant(text: &str) -> bool {
    text.trim_start().trim_start_matches('{').trim_start().starts_with('"')
}

/// Loads text that [`check`] has passed, so commas and colons say nothing new.
pub(super) fn load(mut text: &str, builder: &mut Builder) -> Result<(), Fault> {
    let mut line = 1;
    while let Some(first) = text.bytes().next() {
        let mut length = 1;
        match first {
            b'{' => builder.open_map(line, NO_ANCHOR)?,
            b'[' => builder.open_list(line, NO_ANCHOR)?,
            b'}' | b']' => builder.close()?,
            b'\n' => line += 1,
            b',' | b':' | b' ' | b'\t' | b'\r' => {}
            _ => {
                let mut values = Deserializer::from_str(text).into_iter::<Value>();
                let mut value = values.next().transpose().map_err(|error| fault(line, &error))?.unwrap_or_default();
                length = values.byte_offset();
                if value.is_f64() && builder.dialect == Dialect::Kubectl {
                    value = Dialect::Kubectl.resolve(&text[..length]).unwrap_or(value);
                }
                builder.scalar(line, NO_ANCHOR, value)?;
            }
        }
        text = &text[length..];
    }
    Ok(())
}

fn fault(line: usize, error: &serde_json::Error) -> Fault {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
    Fault::new(line, format!("not valid JSON: {cause}"))
}
