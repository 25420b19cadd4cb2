//! What the fuzz targets share: guests that can reach only a scratch folder, and that write nowhere.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use premain::Program;

/// It is beneath the folder that `fuzz/run` makes and removes.
static SCRATCH: LazyLock<PathBuf> = LazyLock::new(|| tempfile::tempdir().unwrap().keep());

fn program(path: PathBuf) -> Program {
    let null = Arc::new(File::options().read(true).write(true).open("/dev/null").unwrap().into());
    Program { stdio: std::array::from_fn(|_| Some(Arc::clone(&null))), ..Program::new(path).current_folder(&*SCRATCH) }
}

pub fn fixture(name: &str) -> Program {
    program(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures").join(name))
}

pub fn sample(bytes: &[u8]) -> Program {
    let path = SCRATCH.join("sample");
    std::fs::write(&path, bytes).unwrap();
    program(path)
}
