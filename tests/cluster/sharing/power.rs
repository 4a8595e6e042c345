//! Nobody borrows another's power.
