// Watching a folder for changes.
// @targets mingw
#include "show.h"

static DWORD records[200];
static OVERLAPPED request;

static BOOL watch(HANDLE folder) {
    DWORD filter = FILE_NOTIFY_CHANGE_FILE_NAME | FILE_NOTIFY_CHANGE_DIR_NAME;
    return ReadDirectoryChangesW(folder, records, sizeof records, TRUE, filter, NULL, &request, NULL);
}

// One change may be reported in several pieces.
static void expect(HANDLE folder, int wanted) {
    DWORD size;
    while (wanted > 0 && GetOverlappedResult(folder, &request, &size, TRUE)) {
        for (FILE_NOTIFY_INFORMATION *it = (void *)records;; it = (void *)((char *)it + it->NextEntryOffset)) {
            printf("action %lu, ", it->Action), wanted--;
            show_wide("name", it->FileName, it->FileNameLength / 2);
            if (!it->NextEntryOffset) break;
        }
        watch(folder);
    }
}

int main(void) {
    DWORD size;
    CreateDirectoryA("top", NULL), CreateDirectoryA("quiet", NULL);
    request.hEvent = CreateEventA(NULL, TRUE, FALSE, NULL);
    HANDLE folder = open_as("top", FILE_LIST_DIRECTORY, SHARE_ALL, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OVERLAPPED);
    TRY(watch(folder));
    make("top\\one", ""), expect(folder, 1);
    MoveFileA("top\\one", "top\\two"), expect(folder, 2);
    CreateDirectoryA("top\\sub", NULL), expect(folder, 1);
    make("top\\sub\\deep", ""), expect(folder, 1);
    DeleteFileA("top\\two"), expect(folder, 1);
    CancelIo(folder);
    TRY(GetOverlappedResult(folder, &request, &size, TRUE));

    PROBE(FindFirstChangeNotificationW(L"none", FALSE, FILE_NOTIFY_CHANGE_FILE_NAME));
    HANDLE notification = OPEN(FindFirstChangeNotificationA("quiet", FALSE, FILE_NOTIFY_CHANGE_FILE_NAME));
    NUMBER(WaitForSingleObject(notification, 0));
    make("quiet\\one", "");
    NUMBER(WaitForSingleObject(notification, INFINITE));
    TRY(FindNextChangeNotification(notification));
    NUMBER(WaitForSingleObject(notification, 0));
    TRY(FindCloseChangeNotification(notification));
}
