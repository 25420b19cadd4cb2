//! Window classes, and windows that are never shown. They belong to one process, and have no size, text or children.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::queue::{Message, Queue};
use crate::guest_struct;
use crate::memory::{Ptr, Width, Word};
use crate::windows::api::{Char, Failure, Family, Result, Str, Success, Task, exports};
use crate::windows::codes::Error;
use crate::windows::services::USER32;
use crate::windows::{Thread, heap, system};

pub const WINDOWS: Family = exports! { stdcall in USER32:
    CallWindowProcA | CallWindowProcW = call_other_procedure;
    CreateWindowExA / CreateWindowExW = create, partial("a visible window is unsupported");
    DefWindowProcA | DefWindowProcW = default_procedure, partial("only lets a window be created and closed");
    DestroyWindow = destroy;
    FindWindowA / FindWindowW = find, partial("by class only, in the calling process");
    GetWindowLongA | GetWindowLongW = get_field;
    GetWindowLongPtrA | GetWindowLongPtrW = get_field, only(Width::Bits64);
    GetWindowThreadProcessId = owner;
    IsWindow = exists;
    IsWindowVisible = is_visible;
    RegisterClassA / RegisterClassW = register;
    RegisterClassExA / RegisterClassExW = register_extended;
    SetWindowLongA | SetWindowLongW = set_short_field;
    SetWindowLongPtrA | SetWindowLongPtrW = set_field, only(Width::Bits64);
    ShowWindow = show, partial("showing a window is unsupported");
    UnregisterClassA / UnregisterClassW = unregister;
};

const WM_CREATE: u32 = 0x1;
const WM_DESTROY: u32 = 0x2;
const WM_CLOSE: u32 = 0x10;
const WM_NCCREATE: u32 = 0x81;
const WM_NCDESTROY: u32 = 0x82;

/// The `GWL_*` indices. Those from 0 on are the extra bytes that the class asks for.
const PROCEDURE: i32 = -4;
const INSTANCE: i32 = -6;
const STYLE: i32 = -16;
const LOWEST_FIELD: i32 = -21;

const CANNOT_FIND_CLASS: Error = Error(1407);
const CLASS_ALREADY_EXISTS: Error = Error(1410);
const CLASS_DOES_NOT_EXIST: Error = Error(1411);
const CLASS_HAS_WINDOWS: Error = Error(1412);
const INVALID_INDEX: Error = Error(1413);

/// Those that programs use for a window that only takes messages.
const SYSTEM_CLASSES: [&str; 2] = ["Static", "Message"];
const FIRST_HANDLE: u64 = 0x1_0010;
const MOST_WINDOWS: usize = 10_000;

guest_struct! {
    /// `WNDCLASSEX` has its size first, where the 64-bit `WNDCLASS` has padding.
    struct Class { procedure: Word, extra_bytes: [u32; 2], instance: Word, pictures: [Word; 3], menu: Ptr, name: Ptr }

    /// `CREATESTRUCT`.
    struct Creation {
        argument: Word, instance: Word, menu: Word, parent: Word, place: [i32; 4], style: u32, title: Ptr, class: Ptr,
        extended_style: u32,
    }
}

pub struct Window {
    pub queue: Arc<Queue>,
    class: u16,
    is_for_messages: bool,
    extra_bytes: u32,
    fields: Mutex<BTreeMap<i32, Word>>,
}

#[derive(Default)]
struct Desktop {
    /// By the atoms of their names.
    classes: BTreeMap<u16, Class>,
    windows: BTreeMap<Word, Arc<Window>>,
    created: u64,
}

fn desktop(thread: &Thread) -> parking_lot::MutexGuard<'_, Desktop> {
    thread.process.state::<Mutex<Desktop>>().lock()
}

pub fn window(thread: &Thread, handle: Word) -> Result<Arc<Window>> {
    Ok(desktop(thread).windows.get(&handle).cloned().ok_or(Error::INVALID_WINDOW_HANDLE)?)
}

fn not_drawn() -> Failure {
    Failure::unsupported("the program creates a window, and premain draws none")
}

/// `None` if no class has this name or atom.
fn find_class<C: Char>(thread: &mut Thread, name: Str<C>) -> Option<(u16, Class)> {
    let atom = u16::try_from(name.0.address()).ok().or_else(|| system::look_up_atom::<C, false>(thread, name).ok())?;
    Some((atom, desktop(thread).classes.get(&atom)?.clone()))
}

fn add_class<C: Char>(thread: &mut Thread, class: Ptr<Class>) -> Result<u16> {
    let class = class.read(thread.memory())?;
    if find_class(thread, Str::<C>(class.name.cast())).is_some() {
        return Err(CLASS_ALREADY_EXISTS.into());
    }
    let atom = system::look_up_atom::<C, true>(thread, Str(class.name.cast()))?;
    desktop(thread).classes.insert(atom, class);
    Ok(atom)
}

fn register<C: Char>(thread: &mut Thread, class: Ptr<Word>) -> Result<u16> {
    add_class::<C>(thread, class.at(1, thread.width()).cast())
}

fn register_extended<C: Char>(thread: &mut Thread, class: Ptr<[u32; 2]>) -> Result<u16> {
    add_class::<C>(thread, class.at(1, thread.width()).cast())
}

fn unregister<C: Char>(thread: &mut Thread, name: Str<C>, _instance: Word) -> Result<Success> {
    let (atom, _) = find_class(thread, name).ok_or(CLASS_DOES_NOT_EXIST)?;
    let mut desktop = desktop(thread);
    if desktop.windows.values().any(|window| window.class == atom) {
        return Err(CLASS_HAS_WINDOWS.into());
    }
    desktop.classes.remove(&atom);
    Ok(Success)
}

#[expect(clippy::too_many_arguments, reason = "Windows defines the signature")]
async fn create<C: Char>(
    task: &mut Task,
    extended_style: u32,
    class_name: Str<C>,
    title: Str<C>,
    style: u32,
    x: i32,
    y: i32,
    width: i32,
    height: i32,
    parent: Word,
    menu: Word,
    instance: Word,
    argument: Word,
) -> Result<Word> {
    const WS_VISIBLE: u32 = 0x1000_0000;
    const HWND_MESSAGE: i32 = -3;
    let is_for_messages = parent.0 as i32 == HWND_MESSAGE;
    if style & WS_VISIBLE != 0 && !is_for_messages {
        return Err(not_drawn());
    }
    let is_system =
        class_name.string(task).is_ok_and(|name| SYSTEM_CLASSES.iter().any(|it| it.eq_ignore_ascii_case(&name)));
    let (atom, class) = find_class(task, class_name).or(is_system.then(Default::default)).ok_or(CANNOT_FIND_CLASS)?;
    let fields = Mutex::new([(PROCEDURE, class.procedure), (INSTANCE, instance), (STYLE, Word(style.into()))].into());
    let window =
        Window { queue: Queue::own(task), class: atom, is_for_messages, extra_bytes: class.extra_bytes[1], fields };
    let handle = desktop(task).add(window)?;
    let (place, title, class) = ([height, width, y, x], title.0.cast(), class_name.0.cast());
    let creation = Creation { argument, instance, menu, parent, place, style, title, class, extended_style };
    let creation = heap::allocate_bytes(&task.process, &system::encode(&creation, task.width()))?;
    let announce = |number| Message::new(handle, number, Word(0), Word(creation));
    let accepted = call_procedure(task, &announce(WM_NCCREATE)).await?.0 as i32 != 0
        && call_procedure(task, &announce(WM_CREATE)).await?.0 as i32 != -1;
    heap::free(&task.process, creation)?;
    if accepted { Ok(handle) } else { remove(task, handle).await.map(|_| Word(0)) }
}

impl Desktop {
    fn add(&mut self, window: Window) -> Result<Word> {
        if self.windows.len() == MOST_WINDOWS {
            return Err(Error::NOT_ENOUGH_QUOTA.into());
        }
        self.created += 1;
        let handle = Word(FIRST_HANDLE + 2 * self.created);
        self.windows.insert(handle, Arc::new(window));
        Ok(handle)
    }
}

async fn destroy(task: &mut Task, handle: Word) -> Result<Success> {
    if window(task, handle)?.queue.owner.id != task.handle.id() {
        return Err(Error::ACCESS_DENIED.into());
    }
    call_procedure(task, &Message::new(handle, WM_DESTROY, Word(0), Word(0))).await?;
    remove(task, handle).await
}

async fn remove(task: &mut Task, handle: Word) -> Result<Success> {
    call_procedure(task, &Message::new(handle, WM_NCDESTROY, Word(0), Word(0))).await?;
    desktop(task).windows.remove(&handle).inspect(|window| window.queue.forget_window(handle));
    Ok(Success)
}

/// A message for no window, or for one that is gone, gives zero.
pub async fn call_procedure(task: &mut Task, message: &Message) -> Result<Word> {
    let Ok(procedure) = get_field(task, message.window, PROCEDURE) else { return Ok(Word(0)) };
    let [first, second] = message.parameters;
    call_other_procedure(task, procedure, message.window, message.number, first, second).await
}

/// A system class has no procedure.
async fn call_other_procedure(
    task: &mut Task,
    function: Word,
    window: Word,
    number: u32,
    first: Word,
    second: Word,
) -> Result<Word> {
    match function.0 {
        0 => Ok(Word((number == WM_NCCREATE).into())),
        function => task.call(function, &[window.0, number.into(), first.0, second.0]).await.map(Word),
    }
}

async fn default_procedure(task: &mut Task, window: Word, number: u32, first: Word, second: Word) -> Result<Word> {
    if number == WM_CLOSE {
        destroy(task, window).await?;
    }
    call_other_procedure(task, Word(0), window, number, first, second).await
}

fn with_field(thread: &Thread, handle: Word, index: i32, change: impl FnOnce(&mut Word)) -> Result<Word> {
    let window = window(thread, handle)?;
    if !(LOWEST_FIELD..i32::from(window.extra_bytes as u16)).contains(&index) {
        return Err(INVALID_INDEX.into());
    }
    let mut fields = window.fields.lock();
    let field = fields.entry(index).or_default();
    let before = *field;
    change(field);
    Ok(before)
}

fn get_field(thread: &mut Thread, handle: Word, index: i32) -> Result<Word> {
    with_field(thread, handle, index, |_| {})
}

fn set_field(thread: &mut Thread, handle: Word, index: i32, value: Word) -> Result<Word> {
    with_field(thread, handle, index, |field| *field = value)
}

fn set_short_field(thread: &mut Thread, handle: Word, index: i32, value: u32) -> Result<Word> {
    set_field(thread, handle, index, Word(value.into()))
}

fn exists(thread: &mut Thread, handle: Word) -> Result<bool> {
    Ok(window(thread, handle).is_ok())
}

fn is_visible(thread: &mut Thread, handle: Word) -> Result<bool> {
    window(thread, handle).map(|_| false)
}

/// Returns whether it was visible before.
fn show(thread: &mut Thread, handle: Word, command: u32) -> Result<bool> {
    const HIDE: u32 = 0;
    if window(thread, handle)?.is_for_messages || command == HIDE { Ok(false) } else { Err(not_drawn()) }
}

fn owner(thread: &mut Thread, handle: Word, process: Ptr<u32>) -> Result<u32> {
    let id = window(thread, handle)?.queue.owner.id;
    process.write_optional(thread.memory(), thread.process.id)?;
    Ok(id)
}

fn find<C: Char>(thread: &mut Thread, class: Str<C>, _title: Str<C>) -> Result<Word> {
    let Some((atom, _)) = find_class(thread, class) else { return Ok(Word(0)) };
    let desktop = desktop(thread);
    let found = desktop.windows.iter().find(|(_, window)| window.class == atom && !window.is_for_messages);
    Ok(found.map_or(Word(0), |(&handle, _)| handle))
}
