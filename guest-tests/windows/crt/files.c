// Descriptors, file status, folders, and file names.
// @targets mingw
#include "probe.h"
#include <fcntl.h>
#include <sys/stat.h>

static char text[MAX_PATH], parts[4][MAX_PATH];
static wchar_t wide[MAX_PATH], wide_parts[4][MAX_PATH];

static void descriptors(void) {
    int file = I(_open)("d", O_RDWR | O_CREAT | O_TRUNC, S_IREAD | S_IWRITE), ends[2], mode = 0;
    SHOW("write", file, I(_write)(file, "a\nb", 3), I(_tell)(file), I(_filelength)(file), I(_eof)(file), I(_commit)(file));
    SHOW("text", I(_lseek)(file, 0, SEEK_SET), I(_read)(file, memset(text, 0, 9), 8), (text[3] = 0, text), Q(_telli64)(file), I(_isatty)(file));
    SHOW("binary", I(_setmode)(file, O_BINARY), Q(_lseeki64)(file, -4LL, SEEK_END), I(_read)(file, text, 9), text, I(_read)(file, text, 9));
    SHOW("resize", I(_chsize)(file, 2), Q(_filelengthi64)(file), I(_chsize_s)(file, 6LL), I(_filelength)(file));
    SHOW("locks", I(_locking)(file, 2, 1), I(_locking)(file, 0, 1));
    SHOW("duplicates", I(_dup)(file), I(_dup2)(file, 9), I(_tell)(9), I(_close)(4), I(_close)(9));
    SHOW("handle", (int)GetFileType(P(_get_osfhandle)(file)), I(_close)(file));
    SHOW("closed", I(_close)(file), I(_read)(file, text, 1));
    SHOW("exclusive", I(_wopen)(L"d", O_WRONLY | O_CREAT | O_EXCL, S_IWRITE));
    SHOW("append", file = I(_sopen)("d", O_WRONLY | O_APPEND, 0x10), I(_write)(file, "z", 1), I(_tell)(file), I(_wsopen)(L"d", O_RDONLY, 0x40));
    I(_close)(file);
    SHOW("checked", I(_sopen_s)(&file, "d", O_RDONLY, 0x40, 0), I(_close)(file), I(_wsopen_s)(&file, L"none", O_RDONLY, 0x40, 0), file);
    if (ucrt) SHOW("dispatch", I(_sopen_dispatch)("d", O_RDONLY, 0x40, 0, &file, 1), I(_close)(file), I(_wsopen_dispatch)(L"d", O_RDONLY, 0x40, 0, &file, 1), I(_close)(file));
    SHOW("temporary", I(_close)(I(_open)("t", O_RDWR | O_CREAT | O_TEMPORARY, S_IWRITE)), I(_access)("t", 0));
    SHOW("pipe", I(_pipe)(ends, 64, O_BINARY), I(_write)(ends[1], "up\n", 4), I(_close)(ends[1]), I(_read)(ends[0], text, 9), text, I(_read)(ends[0], text, 9));
    I(_close)(ends[0]);
    file = I(_open_osfhandle)(CreateFileA("NUL", GENERIC_WRITE, 0, NULL, OPEN_EXISTING, 0, NULL), 0);
    SHOW("device", !!I(_isatty)(file), I(_write)(file, "x", 1), I(_close)(file));
    SHOW("default mode", I(_set_fmode)(O_BINARY), I(_get_fmode)(&mode), mode, *(ucrt ? CALL(int *, "__p__fmode")() : (int *)find("_fmode")), I(_set_fmode)(O_TEXT));
    SHOW("umask", I(_umask)(S_IWRITE), I(_umask)(0));
}

static long long record[150];
#define FIELD(type, offset) ((int)*(type *)((char *)record + (offset)))

// Each variant as its name, and the sizes of its times and of its file size. Zero is that of a pointer.
static void variant(const char *suffix, int time, int size) {
    char name[32];
    time = time ? time : sizeof(void *);
    int size_at = size == 8 ? 24 : 20, modified_at = size_at + size + time;
    int name_at = 4 * time + (size == 8 ? 8 : 4), file = I(_open)("d", O_RDONLY);
    for (int kind = 0; kind < 3; kind++) {
        sprintf(name, "_%sstat%s", (const char *[]){"", "w", "f"}[kind], suffix);
        SHOW(name, CALL(int, name)((void *[]){"d", L"d", (void *)N(file)}[kind], record), FIELD(unsigned short, 6), FIELD(int, size_at), FIELD(int, modified_at));
    }
    I(_close)(file);
    for (int is_wide = 0; is_wide < 2; is_wide++) {
        sprintf(name, "_%sfindfirst%s", is_wide ? "w" : "", suffix);
        void *search = CALL(void *, name)(is_wide ? (void *)L"d*" : "d*", record);
        sprintf(name, "_%sfindnext%s", is_wide ? "w" : "", suffix);
        SHOW(name, FIELD(int, 3 * time), FIELD(int, 4 * time), FIELD(char, name_at), CALL(int, name)(search, record), I(_findclose)(search));
    }
}

static void status(void) {
    int short_times[] = {1000, 2000}, file = I(_open)("d", O_RDWR);
    long long long_times[] = {1000, 86400};
    SHOW("touch", I(_futime32)(file, short_times), I(_futime64)(file, NULL), I(_close)(file), I(_utime32)("d", short_times), I(_wutime32)(L"d", NULL));
    if (!ucrt) SHOW("native", I(_utime)("d", NULL), I(_wutime)(L"d", NULL), I(_futime)(file = I(_open)("d", O_RDWR), NULL), I(_close)(file));
    SHOW("times", I(_wutime64)(L"d", NULL), I(_utime64)("d", long_times));
    variant("64", 8, 8);
    if (ucrt) variant("64i32", 8, 4), variant("32", 4, 4);
    else variant("", 0, 4), variant("i64", 0, 8);
    if (ucrt) SHOW("32i64", I(_stat32i64)("d", record), I(_wstat32i64)(L"d", record), I(_fstat32i64)(file = I(_open)("d", O_RDONLY), record), FIELD(int, 24), I(_close)(file));
    SHOW("absent", I(_stat64)("none", record), I(_findfirst64)("none*", record));
}

static void folders(void) {
    SHOW("make", I(_mkdir)("sub"), I(_wmkdir)(L"sub\\in"), I(_stat64)("sub", record), FIELD(unsigned short, 6), I(_mkdir)("sub"));
    SHOW("change", I(_chdir)("sub"), strrchr(S(_getcwd)(text, MAX_PATH), '\\'), I(_wchdir)(L"in"), wcsrchr(W(_wgetcwd)(NULL, 0), '\\'), S(_getcwd)(text, 2));
    SHOW("drive", I(_getdrive)() == S(_getdcwd)(0, text, MAX_PATH)[0] - '@', W(_wgetdcwd)(0, wide, MAX_PATH)[1], I(_chdir)("..\\.."));
    SHOW("same drive", I(_chdrive)(I(_getdrive)()), I(_access)("sub", 0));
    SHOW("remove", I(_rmdir)("sub"), I(_wrmdir)(L"sub/in"), I(_rmdir)("sub"));
    SHOW("read-only", I(_close)(I(_creat)("r", S_IREAD)), I(_access)("r", 2), I(_waccess)(L"r", 4), I(_access_s)("r", 2), I(_waccess_s)(L"r", 0), I(_unlink)("r"));
    SHOW("writable", I(_chmod)("r", S_IWRITE), I(_wchmod)(L"r", S_IWRITE), I(_wrename)(L"r", L"s"), I(_wunlink)(L"s"));
    SHOW("rename", I(_close)(I(_wcreat)(L"r", S_IWRITE)), I(_wremove)(L"r"), I(rename)("d", "e"), I(remove)("e"), I(remove)("e"));
}

static void names(void) {
    SHOW("full", S(_fullpath)(text, "c:/a/./b/../c", N(MAX_PATH)), W(_wfullpath)(NULL, L"c:\\x\\..", N(0)), S(_fullpath)(text, "c:\\long", N(3)));
    I(_splitpath)("c:\\a.b/c.d.e", parts[0], parts[1], parts[2], parts[3]);
    I(_makepath)(text, "d", "in", "name", "ext");
    SHOW("parts", parts[0], parts[1], parts[2], parts[3], text);
    I(_wsplitpath)(L".rc", NULL, wide_parts[1], wide_parts[2], wide_parts[3]);
    I(_wmakepath)(wide, NULL, L"in/", L"name", L".ext");
    SHOW("wide parts", wide_parts[1], wide_parts[2], wide_parts[3], wide);
    SHOW("checked", I(_splitpath_s)("a/b.c", NULL, N(0), parts[1], N(3), NULL, N(0), NULL, N(0)), parts[1],
         I(_wsplitpath_s)(L"a/b.c", NULL, N(0), NULL, N(0), wide, N(2), NULL, N(0)), wide);
    SHOW("checked joins", I(_makepath_s)(text, N(9), NULL, "a", "b", NULL), text, I(_wmakepath_s)(wide, N(9), NULL, NULL, L"b", L"c"), wide);
    I(_searchenv)("files.exe", "PATH", text), I(_wsearchenv)(L"files.exe", L"PATH", wide);
    SHOW("search", strrchr(text, '\\'), wcsrchr(wide, '\\'), I(_searchenv_s)("none", "PATH", text, N(MAX_PATH)), I(_wsearchenv_s)(L"none", L"PATH", wide, N(MAX_PATH)));
    SHOW("unused", I(_access)(S(tmpnam)(NULL), 0), I(_waccess)(W(_wtmpnam)(wide), 0), I(tmpnam_s)(text, N(MAX_PATH)), I(_wtmpnam_s)(wide, N(MAX_PATH)),
         !!strstr(S(_tempnam)(NULL, "pre"), "\\pre"), !!wcsstr(W(_wtempnam)(NULL, L"pre"), L"\\pre"));
    SHOW("templates", S(_mktemp)(strcpy(text, "nXXXXXX"))[1], W(_wmktemp)(wcscpy(wide, L"nXXXXXX"))[1] != 'X', I(_mktemp_s)(strcpy(text, "nXXXXXX"), N(8)),
         I(_wmktemp_s)(wcscpy(wide, L"nXXXXXX"), N(8)), ERRNO = 0);
    void *file;
    SHOW("tmpfile", I(fclose)(P(tmpfile)()), I(tmpfile_s)(&file), I(fputc)('x', file), I(fclose)(file), ERRNO = 0);
}

static void probe(void) {
    descriptors();
    status();
    folders();
    names();
}
