// FILE streams: modes, text translation, positions, buffering, and wide text.
// @targets mingw
#include "probe.h"
#include <fcntl.h>

static char text[64];
static wchar_t wide[64];

// The bytes of the test's file, with zeros shown as underscores.
static char *contents(void) {
    static char bytes[200];
    HANDLE file = CreateFileA("f", GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_WRITE, NULL, OPEN_EXISTING, 0, NULL);
    DWORD size = 0;
    ReadFile(file, bytes, sizeof bytes - 1, &size, NULL);
    CloseHandle(file);
    for (DWORD i = 0; i < size; i++) bytes[i] = bytes[i] ? bytes[i] : '_';
    bytes[size] = 0;
    return bytes;
}

// Calls one of the UCRT's common functions, or the `legacy` one of msvcrt.
static int formatted(const char *name, const char *legacy, void *file, const void *format, ...) {
    va_list list;
    va_start(list, format);
    int result = ucrt ? CALL(int, name)(0ULL, file, format, NULL, list) : CALL(int, legacy)(file, format, list);
    va_end(list);
    return result;
}

static void text_mode(void) {
    long long position = 0;
    void *file = P(fopen)("f", "w");
    SHOW("write", I(fputs)("one\n", file), I(fputc)('t', file), I(putc)('w', file), I(fwrite)("o\nthree", N(1), N(7), file), I(ftell)(file));
    SHOW("closed", I(fclose)(file), contents());
    file = P(_wfopen)(L"f", L"r");
    SHOW("lines", S(fgets)(text, 64, file), I(ftell)(file), I(fgetpos)(file, &position), S(fgets)(text, 3, file), Q(_ftelli64)(file));
    SHOW("characters", I(fgetc)(file), I(getc)(file), I(ungetc)('\n', file), I(fgetc)(file), I(ungetc)(EOF, file));
    SHOW("end", I(fread)(text, N(2), N(9), file), !!I(feof)(file), I(fgetc)(file), S(fgets)(text, 64, file), I(ferror)(file));
    SHOW("back", I(fseek)(file, 0, SEEK_SET), I(feof)(file), I(fsetpos)(file, &position), I(fgetc)(file));
    SHOW("from the end", I(fseek)(file, -2, SEEK_END), I(fgetc)(file));
    I(rewind)(file);
    SHOW("relative", I(fgetc)(file), I(_fseeki64)(file, 1LL, SEEK_CUR), I(fgetc)(file), I(fseek)(file, -9, SEEK_SET));
    SHOW("wrong direction", I(fputc)('x', file), !!I(ferror)(file), (I(clearerr)(file), I(ferror)(file)), I(clearerr_s)(file), ERRNO = 0);
    SHOW("append", P(freopen)("f", "ab", file) == file, I(fputs)("\n\x1a!", file), I(fflush)(file), contents());
    SHOW("Ctrl-Z", P(_wfreopen)(L"f", L"rt", file) == file, I(fread)(text, N(1), N(60), file), !!I(feof)(file), I(fclose)(file));
}

// A CR LF pair that straddles each boundary between two reads.
static void long_text(void) {
    static char block[20000];
    void *file = P(fopen)("f", "w+");
    int (*put)() = I(fputc), (*get)() = I(fgetc), count = 0;
    for (int i = 0; i < 9001; i++) put(i ? '\n' : 'x', file);
    I(rewind)(file);
    while (get(file) != EOF) count++;
    I(rewind)(file);
    SHOW("long", count, I(fread)(block, N(1), sizeof block, file), (int)strspn(block + 1, "\n"), I(ftell)(file), I(fclose)(file));
}

static void buffering(void) {
    static char buffer[BUFSIZ];
    void *file = P(_fsopen)("f", "w+b", 0x40), *other;
    SHOW("buffered", I(_putw)(0x64636261, file), I(fputc)('e', file), !strchr(contents(), 'e'), I(fflush)(NULL), contents());
    SHOW("update", I(fseek)(file, 0, SEEK_SET), I(_getw)(file), I(fseek)(file, 1, SEEK_SET), I(fputc)('X', file), I(_flushall)() > 0, contents());
    SHOW("unbuffered", I(setvbuf)(file, NULL, _IONBF, N(0)), I(fputs)("Y", file), contents(), I(fseek)(file, 0, SEEK_SET), I(fgetc)(file));
    I(fclose)(file);
    I(setbuf)(file = P(_wfsopen)(L"f", L"w", 0x40), buffer);
    I(_lock_file)(file);
    SHOW("own buffer", I(fputs)("kept", file), buffer, contents());
    I(_unlock_file)(file);
    SHOW("close all", I(_fcloseall)(), contents());
    SHOW("failures", P(fopen)("none", "r"), I(fopen_s)(&other, "none", "r"), other, I(_wfopen_s)(&other, L"f", L"r"));
    SHOW("reopen_s", I(freopen_s)(&file, "f", "r", other), I(_wfreopen_s)(&file, L"f", L"r", other), I(fclose)(file));
    SHOW("bad mode", P(fopen)("f", "z"));
    SHOW("descriptor", (file = P(_fdopen)(I(_open)("f", O_RDONLY), "r")), I(_fileno)(file), I(fgetc)(file),
         I(fclose)(P(_wfdopen)(I(_dup)(3), L"r")), I(fclose)(file));
    SHOW("limit", I(_getmaxstdio)(), I(_setmaxstdio)(600), I(_getmaxstdio)());
    int opened = 0;
    while (opened < 30 && I(fgetc)(P(fopen)("f", "r")) == 'k') opened++;
    SHOW("many", opened, I(_fcloseall)());
}

static void wide_text(void) {
    static const char *modes[][2] = {{"w", "r"}, {"wb", "rb"}, {"w,ccs=UTF-8", "r,ccs=UTF-8"}, {"w, ccs=UTF-16LE", "r,ccs=UNICODE"}};
    for (size_t i = 0; i < COUNT(modes); i++) {
        void *file = P(fopen)("f", modes[i][0]);
        I(fputwc)(0xe9, file), I(putwc)('a', file), I(fputws)(L"b\n", file), I(fclose)(file);
        file = P(fopen)("f", modes[i][1]);
        SHOW(modes[i][0], contents(), (short)I(fgetwc)(file), (short)I(getwc)(file), (short)I(ungetwc)('z', file), W(fgetws)(wide, 64, file),
             (short)I(fgetwc)(file));
        I(fclose)(file);
    }
}

static void formats(void) {
    int a = 0, b = 0;
    void *file = P(fopen)("f", "w+");
    SHOW("print", formatted("__stdio_common_vfprintf", "vfprintf", file, "%d ", 1), formatted("__stdio_common_vfwprintf", "vfwprintf", file, L"%d ", 2),
         formatted("__stdio_common_vfprintf_s", "vfprintf_s", file, "%d ", 3), formatted("__stdio_common_vfwprintf_s", "vfwprintf_s", file, L"%d ", 4));
    if (!ucrt) SHOW("variadic", I(fprintf)(file, "%d ", 5), I(fwprintf)(file, L"%d ", 6), I(fprintf_s)(file, "%d ", 7), I(fwprintf_s)(file, L"%d", 8));
    I(rewind)(file);
    if (ucrt) {
        SHOW("scan", formatted("__stdio_common_vfscanf", NULL, file, "%d", &a), a, formatted("__stdio_common_vfwscanf", NULL, file, L"%d", &b), b);
        SHOW("without locks", I(_fgetc_nolock)(file), I(_getc_nolock)(file), I(_ungetc_nolock)('3', file), I(_fread_nolock)(text, N(1), N(1), file),
             I(_ftell_nolock)(file), Q(_ftelli64_nolock)(file));
        SHOW("wide", (short)I(_fgetwc_nolock)(file), (short)I(_getwc_nolock)(file), (short)I(_ungetwc_nolock)('4', file),
             I(fread_s)(text, N(64), N(1), N(1), file), I(_fread_nolock_s)(text, N(64), N(1), N(9), file));
        SHOW("writing", I(_fseek_nolock)(file, 0, SEEK_SET), I(_fputc_nolock)('a', file), I(_putc_nolock)('b', file), (short)I(_fputwc_nolock)('c', file),
             (short)I(_putwc_nolock)('d', file), I(_fwrite_nolock)("e", N(1), N(1), file));
        char **base, **next;
        int *count;
        I(_get_stream_buffer_pointers)(file, &base, &next, &count);
        SHOW("fields", (int)(*next - *base), *count > 0, I(_fflush_nolock)(file), I(_fseeki64_nolock)(file, 0LL, SEEK_SET), I(_fclose_nolock)(file), contents());
        return;
    }
    SHOW("scan", I(fscanf)(file, "%d", &a), a, I(fwscanf)(file, L"%d", &b), b, I(fscanf_s)(file, "%d", &a), I(fwscanf_s)(file, L"%d", &b));
    FILE *fields = file;
    I(_lock)(16 + 3), I(_unlock)(16 + 3);
    SHOW("fields", fields->_cnt, *fields->_ptr, fields->_file, I(fseek)(file, 0, SEEK_SET), I(_filbuf)(file));
    SHOW("_flsbuf", I(fseek)(file, 0, SEEK_SET), I(_flsbuf)('x', file), I(fclose)(file), contents());
}

static int with_list(const char *name, const void *format, ...) {
    va_list list;
    va_start(list, format);
    int result = CALL(int, name)(format, list);
    va_end(list);
    return result;
}

// Both runtimes share one stdin, so each is given a file in its place.
static void standard_streams(void) {
    FILE *in = ucrt ? P(__acrt_iob_func)(0) : P(__iob_func)(), *file = fopen("in", "w");
    int a = 0, b = 0;
    fputs("abcd\nwide\n1 2 3 4", file), fclose(file);
    P(freopen)("in", "r", in);
    SHOW("stdin", I(getchar)(), I(_fgetchar)(), (short)I(getwchar)(), S(gets)(text), W(_getws)(wide));
    if (!ucrt) SHOW("scanf", I(scanf)("%d", &a), I(wscanf)(L"%d", &b), I(scanf_s)("%d", &a), I(wscanf_s)(L"%d", &b), a, b);
    else SHOW("gets_s", (short)I(_fgetwchar)(), S(gets_s)(text, N(64)));
    fflush(stdout);
    I(putchar)('a'), I(_fputchar)('b'), I(putwchar)('c'), I(_fputwchar)('d'), I(puts)("e"), I(_putws)(L"f");
    if (!ucrt) {
        I(printf)("%d", 1), I(printf_s)("%d", 2), I(wprintf)(L"%d", 3), I(wprintf_s)(L"%d", 4);
        with_list("vprintf", "%d", 5), with_list("vprintf_s", "%d", 6), with_list("vwprintf", L"%d", 7), with_list("vwprintf_s", L"%d\n", 8);
    }
    I(fflush)(NULL);
}

static void probe(void) {
    text_mode();
    long_text();
    buffering();
    wide_text();
    formats();
    standard_streams();
}
