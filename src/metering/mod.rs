//! Who used what, with no database.
//!
//! ```text
//! Index --changes--> Meter --+--> Ended      one log line for each workload
//!   |                        |
//!   +---- what runs ---> History --> Day     one bounded object for each day, which only the keeper writes
//! ```
//!
//! A [`Day`] says up to which moment it is complete. [`History::add_to`] adds only what came after that moment, and the
//! keeper's write carries the version that it read. So a write that is repeated, lost or late counts nothing twice.
//! Every replica runs a meter, so the next keeper knows of the workloads that ended while there was none.

mod day;
mod ended;
mod meter;
mod resources;
mod standing;

pub use day::{Account, DAY_LABEL, Day, FORMAT, KEPT_DAYS, KIND, MAX_BYTES, MAX_ROWS, OTHER, Row, Totals, date_of};
pub use ended::{Ended, Outcome};
pub use meter::{History, Meter, REMEMBERED, waited};
pub use resources::metered_resources;
pub use standing::{Standing, public_name, standings};
