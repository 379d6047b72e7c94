//! Internal to stallscope: what its tests and benchmarks share. Failures here panic.
#![forbid(unsafe_code)]

mod cases;
mod looks;
mod made_up;
mod manual;
mod needs;
mod programs;
mod replay;
mod roots;
mod score;
mod spe;
mod stat_shapes;
pub mod timelines;
mod timing;

pub use cases::{Case, TABLES, cases, labels};
pub use looks::looks;
pub use made_up::{MadeUp, MadeUpSample};
pub use manual::{commands_in, pages, watches_whole_machine};
pub use needs::{Ability, allows, is_installed, is_met, may_use};
pub use programs::{FRAGILE_CALLS, TUNED, build, in_project};
pub use replay::{Replay, replay_corpus, replays_in, standard_folder_in};
pub use roots::{FakeRoot, in_corpus};
pub use score::{Hits, Label, Score};
pub use spe::{SPE_TICK_NS, SpeLoad};
pub use stat_shapes::{STAT_FORMATS, assert_same_shape};
pub use timing::{median, seconds_of, undisturbed};
