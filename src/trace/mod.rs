//! The story of a run: loading, start-up and exit, and the report of a crash.
//!
//! The [`Tracker`] turns the loader's events, and what it sees executed, into [`Record`]s. The [`Tracer`] writes
//! them as text, as JSON lines or as a page.

mod crash;
mod filter;
mod html;
mod phase;
mod record;
mod text;
mod tracer;
mod tracker;
mod wording;

pub use crash::crash_report;
pub use filter::CallFilter;
pub use phase::Phase;
pub use record::{Binding, Call, FORMAT_VERSION, Hex, Record, Routine};
pub use tracer::{Format, Options, Tracer};
pub use tracker::{Detail, Tracker};
