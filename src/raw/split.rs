//! Cuts a list or a watch into its objects as the bytes arrive, so that a reader holds one object at a time, however
//! large they are and whether or not the server keeps to the page size.

use serde_json::Value;

/// Several times what etcd stores of one object, with every byte escaped.
const MAX_OBJECT: usize = 64 << 20;
/// The buffer is given back after an object that was larger.
const USUAL_OBJECT: usize = 64 << 10;

/// The answer has an object that no API server could have stored, or is not JSON.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the answer cannot be read")]
pub struct Unreadable;

/// Finds where objects begin and end. It checks nothing else of the JSON.
#[derive(Default)]
pub struct Splitter {
    /// How many brackets are open around each object.
    level: usize,
    depth: usize,
    /// Whether the last bracket that was opened at `level` holds objects to cut out.
    among_objects: bool,
    in_text: bool,
    escaped: bool,
    object: Vec<u8>,
    envelope: Vec<u8>,
}

impl Splitter {
    /// For the `items` of a list.
    pub fn of_list() -> Self {
        Self { level: 2, ..Self::default() }
    }

    /// For the events of a watch.
    pub fn of_watch() -> Self {
        Self { among_objects: true, ..Self::default() }
    }

    /// Takes the next bytes, and shows `each` the objects that they complete.
    pub fn feed(&mut self, mut bytes: &[u8], mut each: impl FnMut(&[u8])) -> Result<(), Unreadable> {
        while let [first, rest @ ..] = bytes {
            if self.among_objects && (self.depth > self.level || (self.depth == self.level && *first == b'{')) {
                let (part, after) = bytes.split_at(self.length_of_object(bytes));
                self.object.extend_from_slice(part);
                bytes = after;
                if self.depth == self.level {
                    each(&self.object);
                    self.object.clear();
                    self.object.shrink_to(USUAL_OBJECT);
                }
            } else {
                let is_between_objects = self.among_objects && self.depth == self.level && *first != b']';
                if !is_between_objects {
                    self.envelope.push(*first);
                    self.step(*first);
                    self.among_objects = self.depth == self.level && *first == b'[' && !self.in_text;
                }
                bytes = rest;
            }
        }
        if self.object.len() + self.envelope.len() > MAX_OBJECT { Err(Unreadable) } else { Ok(()) }
    }

    /// The list without its items, if it came to its end.
    pub fn finish(self) -> Result<Value, Unreadable> {
        serde_json::from_slice(&self.envelope).or(Err(Unreadable))
    }

    /// How many of the bytes belong to the object that has begun.
    fn length_of_object(&mut self, bytes: &[u8]) -> usize {
        let mut length = 0;
        while length < bytes.len() {
            self.step(bytes[length]);
            length += 1;
            if self.depth == self.level {
                break;
            }
        }
        length
    }

    fn step(&mut self, byte: u8) {
        match byte {
            _ if self.escaped => self.escaped = false,
            b'"' => self.in_text = !self.in_text,
            _ if self.in_text => self.escaped = byte == b'\\',
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn objects() -> Vec<Value> {
        vec![json!({"a": "}]\"\\", "items": [{"b": [[], {}]}]}), json!({}), json!({"é\\\\": "[{,\n"})]
    }

    fn cut(splitter: &mut Splitter, text: &str, size: usize) -> Vec<Value> {
        let mut found = Vec::new();
        for part in text.as_bytes().chunks(size) {
            splitter.feed(part, |object| found.push(serde_json::from_slice(object).unwrap())).unwrap();
        }
        found
    }

    #[test]
    fn a_list_gives_the_same_objects_wherever_its_bytes_are_parted() {
        let list = json!({"a": {"text": "[", "inner": {"b": 1}}, "items": objects(), "metadata": {"continue": "[{"}});
        let mut bare = list.clone();
        bare["items"] = json!([]);
        for text in [list.to_string(), format!("{list:#}\n")] {
            for size in 1..=text.len() {
                let mut splitter = Splitter::of_list();
                assert_eq!(cut(&mut splitter, &text, size), objects());
                assert_eq!(splitter.finish().as_ref(), Ok(&bare));
            }
        }
    }

    #[test]
    fn a_watch_gives_its_events_and_keeps_nothing() {
        let text = objects().iter().map(Value::to_string).collect::<Vec<_>>().join("\n") + "\n";
        for size in 1..=text.len() {
            let mut splitter = Splitter::of_watch();
            assert_eq!(cut(&mut splitter, &text, size), objects());
            assert!(splitter.object.is_empty() && splitter.envelope.is_empty());
        }
    }

    #[test]
    fn a_list_that_is_cut_short_is_never_taken_for_a_whole_one() {
        let text = json!({"items": objects()}).to_string();
        for length in 0..text.len() {
            let mut splitter = Splitter::of_list();
            splitter.feed(&text.as_bytes()[..length], |_| {}).unwrap();
            assert_eq!(splitter.finish(), Err(Unreadable));
        }
    }
}
