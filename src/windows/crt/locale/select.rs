//! Choosing a locale, and asking about it.

use zerocopy::IntoBytes;

use super::view::{self, Conventions, View};
use super::{Category, Choice, Handle, Places, current, names};
use crate::memory::Ptr;
use crate::windows::Thread;
use crate::windows::api::{Family, Result, Str, exports};
use crate::windows::crt::errors::{Posix, require};
use crate::windows::crt::exposed::PerThread;
use crate::windows::crt::pure::classes;
use crate::windows::crt::pure::unit::Unit;
use crate::windows::crt::runtime::{Buffer, Crt, Runtime};
use crate::windows::crt::{CRT, MSVCRT, UCRT, allocator, locks, text};
use crate::windows::text::CodePage;

pub const FAMILIES: [Family; 3] = [
    exports! { cdecl in CRT:
        setlocale / _wsetlocale = set_locale;
        localeconv = conventions;
        ___lc_codepage_func = code_page<false>;
        ___lc_collate_cp_func = code_page<true>;
        ___mb_cur_max_func = longest_character;
        _create_locale / _wcreate_locale = create;
        _get_current_locale = copy_current;
        _free_locale = free;
        _configthreadlocale = configure_thread;
    },
    exports! { cdecl in MSVCRT:
        __lconv_init = use_unsigned_char;
        ___lc_handle_func = ids;
    },
    exports! { cdecl in UCRT:
        __initialize_lconv_for_unsigned_char = use_unsigned_char;
        ___lc_locale_name_func = tags;
        ___mb_cur_max_l_func = longest_character_in;
        _lock_locales = lock;
        _unlock_locales = unlock;
    },
];

/// Starts a runtime in the "C" locale.
pub fn initialize(thread: &Thread, crt: &Runtime) -> Result<()> {
    let (memory, variables) = (thread.memory(), &crt.variables);
    let wide: [u16; 256] = std::array::from_fn(|code| classes::of_wide(code as u16));
    memory.write_bytes(variables.wide_classes.byte_add(2).address(), wide.as_bytes())?;
    variables.wide_classes_pointer.write(memory, variables.wide_classes.byte_add(2))?;
    variables.classes_pointer.write(memory, variables.classes.byte_add(2))?;
    view::make_global(thread, crt, view::intern(thread, crt, Places::default())?)
}

/// The locale that results from a change, if the name is known.
fn changed<U: Unit>(thread: &mut Thread, places: Places, category: u32, name: Str<U>) -> Result<Option<Ptr<View>>> {
    let (crt, name) = (Crt::of(thread)?, text::read_name(thread, name)?);
    let places = names::change(&thread.process, places, category, &name, crt.is_ucrt);
    places.map(|places| view::intern(thread, &crt, places)).transpose()
}

fn set_locale<U: Unit>(thread: &mut Thread, category: u32, name: Str<U>) -> Result<Ptr<U>> {
    require(thread, category as usize <= names::CATEGORIES.len())?;
    if !name.is_null() {
        let (crt, places) = (Crt::of(thread)?, current(thread)?.places.clone());
        match changed(thread, places, category, name)? {
            None => return Ok(Ptr::NULL),
            view if crt.own_locale.locale.get().is_some() => set_own(thread, &crt, view)?,
            Some(view) => view::make_global(thread, &crt, view)?,
        }
    }
    let name = names::describe(&current(thread)?.places, category);
    text::encode_name(thread, &name).and_then(|name| text::in_buffer(thread, Buffer::LocaleName, &name))
}

fn set_own(thread: &Thread, crt: &Crt, view: Option<Ptr<View>>) -> Result<()> {
    crt.own_locale.locale.set(view);
    Ok(PerThread::locale(crt.per_thread(thread), thread.width()).write(thread.memory(), view.unwrap_or_default())?)
}

fn conventions(thread: &mut Thread) -> Result<Ptr<Conventions>> {
    Ok(View::conventions(current(thread)?.view, thread.width()))
}

fn tags(thread: &mut Thread) -> Result<Ptr> {
    Ok(View::tags(current(thread)?.view, thread.width()).cast())
}

fn ids(thread: &mut Thread) -> Result<Ptr> {
    Ok(View::ids(current(thread)?.view, thread.width()).cast())
}

pub(super) fn class_table(thread: &mut Thread) -> Result<Ptr<u16>> {
    Ok(View::classes_pointer(current(thread)?.view, thread.width()).read(thread.memory())?)
}

/// For programs whose `char` is unsigned, and whose `CHAR_MAX` is therefore 255.
fn use_unsigned_char(thread: &mut Thread) -> Result<i32> {
    Conventions::money_format(conventions(thread)?, thread.width()).write(thread.memory(), [u8::MAX; 8])?;
    Ok(0)
}

fn code_page<const COLLATION: bool>(thread: &mut Thread) -> Result<u32> {
    Ok(current(thread)?.code_page_number(if COLLATION { Category::Collate } else { Category::Ctype }))
}

fn longest_character(thread: &mut Thread) -> Result<u32> {
    longest_character_in(thread, Ptr::NULL)
}

fn longest_character_in(thread: &mut Thread, handle: Ptr<Handle>) -> Result<u32> {
    Ok(Choice(handle).locale(thread)?.longest_character())
}

fn new_handle(thread: &Thread, view: Ptr<View>, double_byte: Option<CodePage>) -> Result<Ptr<Handle>> {
    let address = allocator::new::<Handle>(thread)?;
    let multibyte = Handle::multibyte_code_page(address, thread.width());
    let handle = Handle { view, multibyte, multibyte_code_page: double_byte.map_or(0, CodePage::number) };
    Ok(address.write(thread.memory(), handle).map(|()| address)?)
}

fn create<U: Unit>(thread: &mut Thread, category: u32, name: Str<U>) -> Result<Ptr<Handle>> {
    if name.is_null() {
        return Ok(Ptr::NULL);
    }
    let Some(view) = changed(thread, Places::default(), category, name)? else { return Ok(Ptr::NULL) };
    let page = Crt::of(thread)?.locales.by_view.lock().get(&view.address()).and_then(|locale| locale.code_page());
    new_handle(thread, view, page.filter(|page| page.is_double_byte()))
}

/// A block that `free` releases.
pub fn copy_current(thread: &mut Thread) -> Result<Ptr<Handle>> {
    let (view, double_byte) = (current(thread)?.view, Choice::CURRENT.double_byte_page(thread)?);
    new_handle(thread, view, double_byte)
}

fn free(thread: &mut Thread, locale: Ptr) -> Result<()> {
    allocator::free(thread, locale)
}

fn configure_thread(thread: &mut Thread, request: i32) -> Result<Posix> {
    const ENABLE: i32 = 1;
    const DISABLE: i32 = 2;
    require(thread, (-1..=DISABLE).contains(&request))?;
    let (view, crt) = (current(thread)?.view, Crt::of(thread)?);
    let before = crt.own_locale.locale.get();
    if request >= ENABLE {
        set_own(thread, &crt, (request == ENABLE).then_some(view))?;
    }
    Ok(Posix(if before.is_some() { ENABLE } else { DISABLE }))
}

fn lock(thread: &mut Thread) -> Result<()> {
    locks::lock(thread, locks::LOCALE)
}

fn unlock(thread: &mut Thread) -> Result<()> {
    locks::unlock(thread, locks::LOCALE)
}
