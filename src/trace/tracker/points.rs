//! The addresses at which the tracker has threads stop, and what it means when one does.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::bindings::Slot;
use super::tables::Kind;
use super::walk::Goal;
use super::{Here, Watch};
use crate::trace::Phase;
use crate::trace::record::{Hex, Record};

pub(super) enum Point {
    Entry,
    /// A function that a table lists.
    Listed(Kind),
    /// Where Windows has just announced that it calls a module.
    Notified {
        thread: u32,
        has_runtime: bool,
    },
    /// Where a packed program's stub has done its work.
    Unpacked,
    Main,
    LanguageMain(String),
    /// The C runtime's `exit`.
    Exit,
    ExitProcess,
    /// The code to which an import's slot leads until it is bound.
    LazyStub(Slot),
}

/// An entry stays when its points have been used: most are never reached again, and removing a stop point costs the
/// engine its translations of the code around it.
pub(super) type Points = FxHashMap<u64, SmallVec<[Point; 1]>>;

impl Watch<'_> {
    pub(super) fn set_point(&mut self, address: u64, point: Point) {
        let new = || {
            self.machine.code.add_stop_point(address);
            SmallVec::new()
        };
        self.process.points.entry(address).or_insert_with(new).push(point);
    }

    pub(super) fn clear_points(&mut self, unwanted: impl Fn(u64, &Point) -> bool) {
        for (&address, points) in &mut self.process.points {
            points.retain(|point| !unwanted(address, point));
        }
    }

    pub(super) fn is_listed(&self, address: u64) -> bool {
        let points = self.process.points.get(&address);
        points.is_some_and(|points| points.iter().any(|it| matches!(it, Point::Listed(_) | Point::Notified { .. })))
    }

    pub(super) fn reach_points(&mut self, here: Here) {
        let address = here.cpu.rip;
        let Some(points) = self.process.points.get_mut(&address).map(std::mem::take) else { return };
        if points.is_empty() {
            self.process.points.remove(&address);
            return self.machine.code.remove_stop_point(address);
        }
        // A function may be in a table several times, and each call stands for one of them.
        let mut listed = false;
        for point in points {
            let kept = match point {
                Point::Listed(_) if std::mem::replace(&mut listed, true) => Some(point),
                _ => self.reach(point, here),
            };
            kept.into_iter().for_each(|point| self.set_point(address, point));
        }
    }

    /// Returns the point if it is still needed.
    fn reach(&mut self, point: Point, here: Here) -> Option<Point> {
        let address = here.cpu.rip;
        // A static program relocates itself, after its entry point.
        let is_early = matches!(point, Point::Entry) && self.process.linker.module.is_none();
        if !is_early && !matches!(point, Point::LazyStub(_)) {
            self.report_linking();
        }
        match point {
            Point::Entry => {
                self.enter(Phase::Entry, address);
                self.look_for_main(here);
            }
            Point::Listed(kind) => return (!self.listed_function_called(kind, here)).then_some(point),
            Point::Notified { thread, .. } if thread != here.thread => return Some(point),
            Point::Notified { has_runtime, .. } => {
                self.step_over(here, None);
                if has_runtime {
                    self.begin_walk(here, Goal::Library, 0);
                }
            }
            Point::Unpacked => self.unpacked(here),
            Point::Main => self.main_reached(here),
            Point::LanguageMain(symbol) => self.records.push(Record::LanguageMain { symbol, address: Hex(address) }),
            Point::Exit => self.exit_called(here),
            Point::ExitProcess => self.enter_exit(address, here.thread),
            Point::LazyStub(slot) => self.process.linker.resolving.push((slot, 0)),
        }
        None
    }
}
