// The console functions. Without a terminal most of them fail; tests/windows_io.rs runs this with one too.
// It prints what succeeded.
// @targets mingw
// @spec Microsoft's console reference: a redirected standard handle is not a console handle
// @stdout code pages 437 437, then 65001 65001
// @stdout title "wide" 4
// @stdout succeeded: processes
#include "show.h"

static char log_[1000];

static void note(const char *name, BOOL ok) {
    if (ok) strcat(strcat(log_, " "), name);
}

static void output(HANDLE screen) {
    CONSOLE_SCREEN_BUFFER_INFO info;
    CONSOLE_SCREEN_BUFFER_INFOEX more = {sizeof more};
    CONSOLE_CURSOR_INFO cursor;
    CHAR_INFO cells[] = {{{'o'}, 0x07}, {{'k'}, 0x02}};
    DWORD mode, count;
    note("mode", GetConsoleMode(screen, &mode) && SetConsoleMode(screen, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING));
    note("wide", WriteConsoleW(screen, L"\u4e2d\xd83d", 2, &count, NULL) & WriteConsoleW(screen, L"\xde00", 1, &count, NULL));
    note("oem", WriteConsoleA(screen, "caf\x82 ", 5, &count, NULL));
    note("split", WriteConsoleA(screen, "\xe6\x96", 2, &count, NULL) && put(screen, "\x87\r\n"));
    note("info", GetConsoleScreenBufferInfo(screen, &info) & GetConsoleScreenBufferInfoEx(screen, &more) &&
                     info.dwCursorPosition.Y == 1 && more.dwSize.X == 100);
    note("largest", GetLargestConsoleWindowSize(screen).Y == 30);
    note("colour", SetConsoleTextAttribute(screen, FOREGROUND_RED) && SetConsoleTextAttribute(screen, info.wAttributes));
    note("cursor", GetConsoleCursorInfo(screen, &cursor) & SetConsoleCursorInfo(screen, &(CONSOLE_CURSOR_INFO){25, TRUE}));
    note("fill", FillConsoleOutputCharacterA(screen, '-', 2, (COORD){0, 0}, &count) &
                     FillConsoleOutputCharacterW(screen, '=', 2, (COORD){2, 0}, &count) &
                     FillConsoleOutputAttribute(screen, 7, 4, (COORD){0, 0}, &count));
    note("place", WriteConsoleOutputCharacterA(screen, "a", 1, (COORD){0, 2}, &count) &
                      WriteConsoleOutputCharacterW(screen, L"w", 1, (COORD){1, 2}, &count));
    note("cells", WriteConsoleOutputA(screen, cells, (COORD){2, 1}, (COORD){0, 0}, &(SMALL_RECT){0, 1, 1, 1}) &
                      WriteConsoleOutputW(screen, cells, (COORD){2, 1}, (COORD){1, 0}, &(SMALL_RECT){5, 1, 9, 1}));
    note("size", SetConsoleScreenBufferSize(screen, (COORD){100, 30}));
    note("clear", ScrollConsoleScreenBufferW(screen, &(SMALL_RECT){0, 0, 100, 30}, NULL, (COORD){0, -30}, cells) &
                      ScrollConsoleScreenBufferA(screen, &(SMALL_RECT){0, 0, 100, 30}, NULL, (COORD){0, -30}, cells));
    note("move", SetConsoleCursorPosition(screen, (COORD){0, 3}));
}

static void input(HANDLE keyboard) {
    INPUT_RECORD event = {KEY_EVENT, .Event.KeyEvent = {TRUE, 1, 'X', 0, {'x'}}};
    WCHAR line[20] = {0};
    char bytes[20] = {0};
    DWORD count;
    note("line", ReadConsoleW(keyboard, line, 19, &count, NULL) && !wcscmp(line, L"\u00e9t\u00e9\r\n"));
    note("bytes", ReadConsoleA(keyboard, bytes, 19, &count, NULL) && !strcmp(bytes, "\x82\r\n"));
    note("raw", SetConsoleMode(keyboard, 0) & FlushConsoleInputBuffer(keyboard));
    note("inject", WriteConsoleInputA(keyboard, &event, 1, &count) & WriteConsoleInputW(keyboard, &event, 1, &count));
    note("count", GetNumberOfConsoleInputEvents(keyboard, &count) && count == 2 && !WaitForSingleObject(keyboard, 0));
    note("peek", PeekConsoleInputA(keyboard, &event, 1, &count) & PeekConsoleInputW(keyboard, &event, 1, &count));
    note("read", ReadConsoleInputA(keyboard, &event, 1, &count) & ReadConsoleInputW(keyboard, &event, 1, &count) &&
                     event.Event.KeyEvent.uChar.UnicodeChar == 'x');
}

int main(void) {
    char title[20];
    DWORD processes[4];
    output(GetStdHandle(STD_OUTPUT_HANDLE));
    input(GetStdHandle(STD_INPUT_HANDLE));
    note("device", open_as("CONOUT$", GENERIC_WRITE, FILE_SHARE_WRITE, OPEN_EXISTING, 0) != INVALID_HANDLE_VALUE);
    note("processes", GetConsoleProcessList(processes, 4) && processes[0] == GetCurrentProcessId());
    note("window", GetConsoleWindow() || AllocConsole() || AttachConsole(ATTACH_PARENT_PROCESS));

    printf("code pages %u %u, ", GetConsoleCP(), GetConsoleOutputCP());
    SetConsoleCP(CP_UTF8), SetConsoleOutputCP(CP_UTF8);
    printf("then %u %u\n", GetConsoleCP(), GetConsoleOutputCP());
    SetConsoleTitleA("narrow"), SetConsoleTitleW(L"wide"), GetConsoleTitleA(title, sizeof title);
    printf("title \"%s\" %lu\n", title, GetConsoleTitleW((WCHAR[20]){0}, 20));
    printf("succeeded:%s\n", log_);
    fflush(stdout);
    FreeConsole();
}
