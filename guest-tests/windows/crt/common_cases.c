// Functions that have a shortcut in guest code, on both sides of each limit at which it leaves the work to the host.
// @targets mingw
#include "probe.h"
#include <locale.h>

static char source[9000], target[9000];
static unsigned hash;

static void mix(size_t value) { hash = hash * 31 + value; }
static void mix_target(size_t size) {
    for (size_t i = 0; i < size; i++) mix(target[i]), target[i] = '#';
}

static void blocks(void) {
    int (*get)() = I(fread), (*put)() = I(fwrite);
    void *file = P(fopen)("f", "w+b");
    hash = 0;
    for (size_t size = 0; size < 5000; size += size < 140 ? 1 : size / 3)
        mix(put(source, N(1), size, file)), mix(put(source + 1, size, N(1), file)), mix(put(source, N(3), size / 3, file));
    I(rewind)(file);
    for (size_t size = 0; !I(feof)(file); size += size < 140 ? 1 : size / 3)
        mix(get(target, N(1), size % 4400, file)), mix(get(target + 1, N(2), size % 4400, file)), mix_target(2 * (size % 4400) + 2);
    SHOW("blocks", hash, !!I(feof)(file), I(ferror)(file));
    I(fclose)(file);
}

static void lines(void) {
    int (*put)() = I(fputs);
    char *(*get)() = S(fgets);
    void *file = P(fopen)("f", "w+");
    hash = 0;
    for (int length = 0; length < 300; length++) mix(put(source + sizeof source - 1 - length, file)), mix(put("\n", file));
    put("no newline", file);
    for (int capacity = 2; capacity < 400; capacity += capacity < 40 ? 1 : 90) {
        I(rewind)(file);
        while (get(target, capacity, file) == target) mix_target(capacity + 1);
    }
    SHOW("lines", hash);
    I(fclose)(file);
}

static void strings(void) {
    char *(*copy)() = S(strcpy);
    hash = 0;
    for (int length = 0; length < 80; length++)
        mix(copy(target, source + sizeof source - 1 - length) == target), mix_target(82);
    SHOW("strcpy", hash);
    EACH(name, "ispunct isprint iscntrl iswdigit iswspace") {
        int (*test)() = CALL(int, name);
        hash = 0;
        for (int code = 0; code < 128; code++) mix((short)test(code) != 0);
        SHOW(name, hash);
    }
}

static int compare(const void *key, const void *element) { return *(const int *)key - *(const int *)element; }

// Which of several equal elements is found shows the order of the probes.
static void searches(void) {
    int *(*search)() = CALL(int *, "bsearch"), numbers[40];
    for (int i = 0; i < 40; i++) numbers[i] = i / 3 * 2;
    hash = 0;
    for (size_t count = 0; count <= 40; count++)
        for (int key = -1; key < 28; key++) {
            int *found = search(&key, numbers, count, sizeof key, compare);
            mix(found ? found - numbers : -1);
        }
    SHOW("bsearch", hash);
}

static void show_locale(const char *label) {
    struct lconv *conventions = P(localeconv)();
    SHOW(label, conventions->decimal_point, I(___lc_codepage_func)(), I(___mb_cur_max_func)(),
         CALL(short *, "__pctype_func")()[0xe4] != 0);
}

static DWORD WINAPI other_thread(void *unused) {
    SHOW("other thread", I(rand)(), I(rand)());
    ERRNO = 7;
    if (ucrt) I(_configthreadlocale)(1), S(setlocale)(LC_ALL, "Japanese_Japan.932"), show_locale("own locale");
    return 0;
}

static void threads(void) {
    SHOW("first thread", I(rand)(), I(rand)());
    show_locale("C"), S(setlocale)(LC_ALL, "German_Germany.1252"), show_locale("German");
    ERRNO = 3;
    WaitForSingleObject(CreateThread(NULL, 0, other_thread, NULL, 0, NULL), INFINITE);
    int kept = ERRNO;
    SHOW("first thread again", kept, I(rand)());
    show_locale("still German"), S(setlocale)(LC_ALL, "C");
}

// Streams take their shortcuts only until there has been a second thread.
static void probe(void) {
    for (size_t i = 0; i < sizeof source - 1; i++) source[i] = 'a' + i % 23;
    blocks(), lines(), strings(), searches();
    if (ucrt) threads(), blocks(), lines(), ucrt = 0, runtime = LoadLibraryA("msvcrt.dll"), threads(), ucrt = 1;
}
