//! Confinement, checked on a scratch tree: `work` is the current folder, `app` holds the program, and `private` is
//! not shared.

use std::fs;
use std::io::Read;
use std::os::fd::AsFd;
use std::os::unix::fs::symlink;

use proptest::prelude::*;

use super::*;

struct Scene {
    top: PathBuf,
    view: FileView,
    _scratch: tempfile::TempDir,
}

impl Scene {
    /// `@` in a mount stands for the top of the scratch tree.
    fn new(mounts: &[&str]) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let top = scratch.path().canonicalize().unwrap();
        for file in ["work/Notes.txt", "work/sub/inner", "app/program", "private/secret", "data/table"] {
            fs::create_dir_all(top.join(file).parent().unwrap()).unwrap();
            fs::write(top.join(file), file).unwrap();
        }
        symlink("../private/secret", top.join("work/relative")).unwrap();
        symlink(top.join("private"), top.join("work/absolute")).unwrap();
        symlink("../app/program", top.join("work/across")).unwrap();
        symlink("circle", top.join("work/circle")).unwrap();
        let options = ViewOptions {
            mounts: mounts.iter().map(|mount| mount.replace('@', top.to_str().unwrap()).parse().unwrap()).collect(),
            current_folder: Some(top.join("work")),
            program: Some(top.join("app/program")),
            ..Default::default()
        };
        Self { view: FileView::new(&options).unwrap(), top, _scratch: scratch }
    }

    fn open(&self, path: &str, flags: OFlags) -> Result<OpenFile> {
        self.view.open(&self.top.join(path), flags, Mode::RWXU)
    }

    fn read(&self, path: &str) -> Result<String> {
        let mut text = String::new();
        self.open(path, OFlags::RDONLY)?.into_file()?.read_to_string(&mut text).map_err(|_| Errno::ISDIR)?;
        Ok(text)
    }

    fn names(&self, path: &str) -> Vec<String> {
        let entries = self.view.list(&self.top.join(path)).unwrap();
        let mut names: Vec<_> = entries.into_iter().map(|entry| entry.name.into_string().unwrap()).collect();
        names.sort();
        names
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        self.view.clean_up();
    }
}

#[test]
fn what_is_not_shared_does_not_exist() {
    let scene = Scene::new(&[]);
    for path in ["private/secret", "work/../private/secret", "work/relative", "work/absolute/secret"] {
        assert_eq!(scene.read(path), Err(Errno::NOENT), "{path}");
    }
    assert_eq!(scene.names(""), ["app", "work"]);
    assert_eq!(scene.view.refusals()[0].path, scene.top.join("private/secret"));
}

#[test]
fn links_resolve_in_the_guests_view() {
    let scene = Scene::new(&["@/data:/elsewhere"]);
    assert_eq!(scene.read("work/across").unwrap(), "app/program");
    scene.view.symlink("/elsewhere/table".as_ref(), &scene.top.join("work/new")).unwrap();
    assert_eq!(scene.read("work/new").unwrap(), "data/table");
    assert_eq!(scene.view.realpath(&scene.top.join("work/sub/../new")).unwrap(), Path::new("/elsewhere/table"));
    assert_eq!(scene.read("work/circle"), Err(Errno::LOOP));
    assert_eq!(scene.read("work/Notes.txt/"), Err(Errno::NOTDIR));
}

#[test]
fn a_read_only_share_cannot_be_changed() {
    let scene = Scene::new(&[]);
    let (view, program) = (&scene.view, scene.top.join("app/program"));
    for (path, flags) in [("app/program", OFlags::TRUNC), ("work/across", OFlags::RDWR), ("app/new", OFlags::CREATE)] {
        assert_eq!(scene.open(path, flags).err(), Some(Errno::ROFS), "{path}");
    }
    assert_eq!(view.unlink(&program), Err(Errno::ROFS));
    assert_eq!(view.chmod(&scene.top.join("work/across"), Mode::empty()), Err(Errno::ROFS));
    assert_eq!(view.rename(&program, &scene.top.join("work/moved"), RenameFlags::empty()), Err(Errno::ROFS));
    assert_eq!(view.link(&program, &scene.top.join("work/alias"), Follow::No), Err(Errno::XDEV));
    assert_eq!(view.mkdir(&scene.top.join("app"), Mode::RWXU), Err(Errno::EXIST));
}

#[test]
fn the_innermost_mount_wins_and_stays_put() {
    let scene = Scene::new(&["@/work/sub:ro", "@/data/table:@/work/deep/file"]);
    assert_eq!(scene.open("work/sub/inner", OFlags::WRONLY).err(), Some(Errno::ROFS));
    assert_eq!(scene.read("work/deep/file").unwrap(), "data/table");
    assert_eq!(scene.names("work/deep"), ["file"]);
    assert_eq!(scene.view.rmdir(&scene.top.join("work")), Err(Errno::BUSY));
}

#[test]
fn a_root_swapped_for_a_link_before_its_first_use_leads_nowhere() {
    let scene = Scene::new(&["@/work/sub:/elsewhere"]);
    scene.view.rename(&scene.top.join("work/sub"), &scene.top.join("work/old"), RenameFlags::empty()).unwrap();
    scene.view.symlink(&scene.top.join("private"), &scene.top.join("work/sub")).unwrap();
    assert_eq!(scene.read("/elsewhere/secret"), Err(Errno::NOENT));
}

#[test]
fn the_temporary_folder_is_private_and_removed() {
    let scene = Scene::new(&[]);
    scene.open("/tmp/made-by-the-guest", OFlags::CREATE | OFlags::WRONLY).unwrap();
    let host = scene.view.host_path("/tmp/made-by-the-guest".as_ref()).unwrap();
    assert!(host.exists() && host != Path::new("/tmp/made-by-the-guest"));
    scene.view.clean_up();
    assert!(!host.exists());
}

#[test]
fn the_root_is_never_shared_implicitly() {
    let view = FileView::new(&ViewOptions { current_folder: Some("/".into()), ..Default::default() }).unwrap();
    assert_eq!(view.list("/".as_ref()).unwrap().len(), 1);
}

#[test]
fn letter_case_is_matched_as_far_as_names_exist() {
    let scene = Scene::new(&[]);
    assert_eq!(scene.view.match_case(&scene.top.join("WORK/notes.TXT")), scene.top.join("work/Notes.txt"));
    assert_eq!(scene.view.match_case(&scene.top.join("Work/SUB/New/File")), scene.top.join("work/sub/New/File"));
}

#[test]
fn the_fallback_for_old_kernels_follows_no_link() {
    let scene = Scene::new(&[]);
    let work = fs::File::open(scene.top.join("work")).unwrap();
    let open = |path: &str, flags| beneath::open_stepwise(work.as_fd(), path.as_ref(), flags, Mode::empty()).err();
    assert_eq!(open("sub/inner", OFlags::RDONLY), None);
    assert_eq!(open("absolute/secret", OFlags::RDONLY), Some(Errno::NOTDIR));
    assert_eq!(open("relative", OFlags::PATH), Some(Errno::LOOP));
}

#[test]
fn attributes_are_those_of_a_link_and_never_of_its_target() {
    let scene = Scene::new(&[]);
    let label =
        |path: &str| rustix::fs::setxattr(scene.top.join(path), "user.label", b"set", rustix::fs::XattrFlags::empty());
    // Where the file system has no attributes, both ways must still give its answer.
    let expected = label("private/secret").and(label("work/Notes.txt")).map(|()| 3);
    for read in [Place::read_attribute, Place::read_attribute_by_path] {
        let length = |path: &str| match scene.view.locate(&scene.top.join(path), Follow::No).unwrap() {
            Location::Host(place) => read(&place, Some(c"user.label"), &mut [0; 8]),
            other => panic!("{other:?}"),
        };
        assert_eq!(length("work/Notes.txt"), expected);
        assert!(length("work/relative").is_err());
    }
}

#[test]
fn a_stride_does_not_pass_a_link_a_file_or_a_mount() {
    let scene = Scene::new(&["@/data:@/work/sub/mounted:ro"]);
    symlink("../../private", scene.top.join("work/sub/out")).unwrap();
    assert_eq!(scene.read("work/./sub/out/secret"), Err(Errno::NOENT));
    assert_eq!(scene.read("work/./sub/inner/../inner"), Err(Errno::NOTDIR));
    assert_eq!(scene.read("work/./missing/deeper/../../Notes.txt"), Err(Errno::NOENT));
    assert_eq!(scene.read("work/./sub/mounted/../inner").unwrap(), "work/sub/inner");
    assert_eq!(scene.open("work/./sub/mounted/table", OFlags::WRONLY).err(), Some(Errno::ROFS));
}

#[test]
fn mounts_parse() {
    let expected = Mount { host: "a".into(), guest: Some("/b".into()), read_only: true };
    assert_eq!("a:/b:ro".parse(), Ok(expected));
    assert_eq!("a".parse(), Ok(Mount::new("a")));
    assert!("a:b".parse::<Mount>().is_err() && ":ro".parse::<Mount>().is_err());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    /// The host kernel is the reference for every path that the view lets through.
    #[test]
    fn a_path_reads_what_the_host_would_or_nothing(names in prop::collection::vec(prop::sample::select(
        &["..", ".", "work", "sub", "inner", "absolute", "relative", "across", "private", "secret"][..]), 1..5))
    {
        let scene = Scene::new(&[]);
        let path = format!("work/{}", names.join("/"));
        if let Ok(text) = scene.read(&path) {
            prop_assert_ne!(&text, "private/secret");
            prop_assert_eq!(text, fs::read_to_string(scene.top.join(&path)).unwrap());
        }
    }
}
