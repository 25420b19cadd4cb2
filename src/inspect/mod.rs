//! Answers "will it run, and if not, why?" by loading a file and stopping before any of its code.
//!
//! [`inspect`] gathers a [`Report`], which serializes as JSON and displays as text.

mod elf;
mod linkage;
mod object_file;
mod pe;
mod report;
mod text;

use std::sync::Arc;

use parking_lot::Mutex;
pub use report::*;

use crate::image::{Image, ImageError};
use crate::loader::ImageFile;
use crate::machine::{Event, LoadError, Machine, Observer, Stop};
use crate::process::{Prepared, Program};

/// Whatever is wrong with the file goes into the report's verdict. An error means that the host failed.
pub fn inspect(program: &Program) -> Result<Report, Stop> {
    let recorder = Arc::new(Recorder::default());
    let prepared = Program { observer: Some(recorder.clone()), ..program.clone() }.prepare()?;
    let mut report = Report { file: program.path.display().to_string(), ..Report::default() };
    match examine(&prepared, &recorder, &mut report) {
        Ok(()) => {}
        Err(Stop::Load(error)) => report.verdict.refuse(&error),
        Err(stop) => return Err(stop),
    }
    Ok(report)
}

fn examine(prepared: &Prepared, recorder: &Recorder, report: &mut Report) -> Result<(), Stop> {
    let (files, path) = (&prepared.world.files, &prepared.launch.program);
    let file = ImageFile::open(files, path).inspect_err(|error| {
        if let LoadError::BadImage { error: ImageError::ObjectFile, .. } = error {
            object_file::describe(files, path, report);
        }
    })?;
    report.format = Some(file.image.format().name(file.image.width()));
    match &file.image {
        Image::Pe(image) => pe::examine(prepared, &file, image, recorder, report),
        Image::Elf(image) => elf::examine(prepared, &file, image, report),
    }
}

#[derive(Default)]
struct Recorder(Mutex<Vec<Event>>);

impl Observer for Recorder {
    fn event(&self, _: &Machine, event: &Event) {
        self.0.lock().push(event.clone());
    }
}

fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
