//! What a pool gives to the account of a CI runner that makes its own pods.

use super::{Subject, User};

api_struct! {
    pub struct Runner {
        /// The runner's accounts. They must be among the pool's `users` too.
        pub accounts: Vec<Subject>,
        /// With `WORD-*` they may create, replace and delete such Secrets, which only their own pods may name. With a name they may read that one. With `*` they may read and write all, other nodes' keys included.
        pub secrets: Vec<String>,
        /// The same for ConfigMaps, which anyone's pod may name.
        pub config_maps: Vec<String>,
        /// They may read every pod's log, and enter any that is neither leased nor private. Default: only their own.
        pub all_pods: bool,
    }
}

/// What one entry of a runner's `secrets` or `configMaps` reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach<'a> {
    All,
    /// Every name that begins with this word and a dash.
    Word(&'a str),
    Name(&'a str),
}

impl<'a> Reach<'a> {
    /// Reads an entry.
    pub fn of(entry: &'a str) -> Self {
        if entry == "*" { Self::All } else { entry.strip_suffix("-*").map_or(Self::Name(entry), Self::Word) }
    }

    /// Whether an object of this name is within it.
    pub fn covers(self, name: &str) -> bool {
        match self {
            Self::All => true,
            Self::Word(word) => name.split_once('-').is_some_and(|(first, _)| first == word),
            Self::Name(own) => own == name,
        }
    }
}

impl Runner {
    /// Whether `user` is this runner, and may read or write the Secret.
    pub fn gives(&self, user: &User, secret: &str) -> bool {
        self.secrets.iter().any(|entry| Reach::of(entry).covers(secret)) && user.is_among(&self.accounts)
    }

    /// The entry by which a Secret is this runner's own, if it is.
    pub fn owns(&self, secret: &str) -> Option<&str> {
        let is_own = |entry: &&String| matches!(Reach::of(entry), word @ Reach::Word(_) if word.covers(secret));
        self.secrets.iter().find(is_own).map(String::as_str)
    }
}
