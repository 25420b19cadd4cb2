// Anonymous and named pipes, overlapped I/O, cancellation and completion ports.
// @targets mingw
#include "show.h"

#define NAME "\\\\.\\pipe\\premain-pipes"
#define WIDE_NAME L"\\\\.\\PIPE\\Premain-Pipes"
#define MESSAGES (PIPE_TYPE_MESSAGE | PIPE_READMODE_MESSAGE)

static char bytes[100000];
static DWORD count;

static HANDLE serve(DWORD open_mode, DWORD pipe_mode) { return CreateNamedPipeA(NAME, open_mode, pipe_mode, 1, 4096, 4096, 0, NULL); }
static HANDLE join(DWORD flags) { return open_as(NAME, READ_WRITE, 0, OPEN_EXISTING, flags); }
static HANDLE start(LPTHREAD_START_ROUTINE body, HANDLE pipe) { return CreateThread(NULL, 0, body, pipe, 0, NULL); }

static DWORD WINAPI flood(void *pipe) {
    static char block[100000];
    DWORD written;
    for (size_t i = 0; i < sizeof block; i++) block[i] = i % 251;
    return WriteFile(pipe, block, sizeof block, &written, NULL) && FlushFileBuffers(pipe) && CloseHandle(pipe);
}

static DWORD WINAPI block_in_read(void *pipe) {
    char byte;
    DWORD got;
    return ReadFile(pipe, &byte, 1, &got, NULL) ? 0 : GetLastError();
}

static void anonymous(void) {
    HANDLE reader, writer;
    DWORD available, flags, total = 0, wrong = 0, code;
    TRY(CreatePipe(&reader, &writer, NULL, 0));
    NUMBER(GetFileType(reader));
    TRY(put(reader, "wrong end"));
    put(writer, "abc"), put(writer, "def");
    TRY(PeekNamedPipe(reader, bytes, 4, &count, &available, NULL));
    printf("%.*s of %lu\n", (int)count, bytes, available);
    TEXT_(get(reader, 100));
    TRY(GetNamedPipeInfo(reader, &flags, NULL, &available, NULL));
    printf("%lu %lu\n", flags, available);

    HANDLE thread = start(block_in_read, reader);
    while (!CancelSynchronousIo(thread)) Sleep(1);
    WaitForSingleObject(thread, INFINITE), GetExitCodeThread(thread, &code);
    NUMBER(code);

    start(flood, writer);
    for (; ReadFile(reader, bytes, 777, &count, NULL); total += count)
        for (DWORD i = 0; i < count; i++) wrong += bytes[i] != (char)((total + i) % 251);
    printf("%lu bytes, %lu wrong, error %lu\n", total, wrong, GetLastError());
    TRY(PeekNamedPipe(reader, NULL, 0, NULL, &available, NULL));

    CreatePipe(&reader, &writer, NULL, 0);
    flags = PIPE_NOWAIT;
    TRY(SetNamedPipeHandleState(reader, &flags, NULL, NULL));
    TEXT_(get(reader, 1));
    CloseHandle(reader);
    TRY(put(writer, "to no one"));
}

static DWORD WINAPI answer(void *pipe) {
    char request[20];
    DWORD size;
    for (int i = 0; i < 2; i++) {
        ConnectNamedPipe(pipe, NULL);
        while (ReadFile(pipe, request, sizeof request, &size, NULL)) put(pipe, size == 4 ? "pong" : "what?");
        DisconnectNamedPipe(pipe);
    }
    return 0;
}

static void named(void) {
    DWORD mode = PIPE_READMODE_MESSAGE, instances, left;
    ULONG id;
    PROBE(join(0));
    TRY(WaitNamedPipeA(NAME, 1));
    HANDLE server = OPEN(serve(PIPE_ACCESS_DUPLEX, MESSAGES));
    PROBE(CreateNamedPipeW(WIDE_NAME, PIPE_ACCESS_DUPLEX, MESSAGES, 1, 0, 0, 0, NULL));
    TEXT_(get(server, 1));
    TRY(WaitNamedPipeW(WIDE_NAME, 1));
    HANDLE client = OPEN(join(0));
    PROBE(join(0));
    TRY(WaitNamedPipeA(NAME, 1));
    TRY(ConnectNamedPipe(server, NULL));
    TRY(GetNamedPipeClientProcessId(server, &id) && id == GetCurrentProcessId());
    TRY(GetNamedPipeServerProcessId(client, &id) && id == GetCurrentProcessId());

    put(client, "first"), put(client, ""), put(client, "third");
    TRY(PeekNamedPipe(server, bytes, 2, &count, &instances, &left));
    printf("%lu %lu %lu\n", count, instances, left);
    for (int i = 0; i < 4; i++) TEXT_(get(server, i ? 100 : 3));
    put(server, "run"), put(server, "together");
    TEXT_(get(client, 100));
    TRY(SetNamedPipeHandleState(client, &mode, NULL, NULL));
    TRY(GetNamedPipeHandleStateA(client, &mode, &instances, NULL, NULL, NULL, 0));
    TRY(GetNamedPipeHandleStateW(client, &mode, &instances, NULL, NULL, NULL, 0));
    printf("%lu %lu\n", mode, instances);
    TRY(DisconnectNamedPipe(server));
    TEXT_(get(client, 1));
    CloseHandle(client);

    HANDLE thread = start(answer, server);
    WaitNamedPipeA(NAME, NMPWAIT_WAIT_FOREVER);
    TRY(CallNamedPipeA(NAME, "ping", 4, bytes, 100, &count, NMPWAIT_WAIT_FOREVER));
    printf("%.*s\n", (int)count, bytes);
    WaitNamedPipeA(NAME, NMPWAIT_WAIT_FOREVER);
    SetNamedPipeHandleState(client = join(0), &mode, NULL, NULL);
    TRY(TransactNamedPipe(client, "?", 1, bytes, 2, &count, NULL));
    TEXT_(get(client, 100));
    CloseHandle(client);
    WaitForSingleObject(thread, INFINITE);
    CloseHandle(server);
    TRY(CallNamedPipeW(WIDE_NAME, "ping", 4, bytes, 100, &count, 1));
}

static void CALLBACK finished(DWORD error, DWORD size, OVERLAPPED *request) { printf("routine: %lu %lu %lu\n", error, size, request->Offset); }

static void overlapped(void) {
    OVERLAPPED request = {.hEvent = CreateEventA(NULL, TRUE, TRUE, NULL)}, marked = {.Offset = 7};
    HANDLE server = serve(PIPE_ACCESS_DUPLEX | FILE_FLAG_OVERLAPPED, 0);
    TRY(ConnectNamedPipe(server, &request));
    NUMBER(WaitForSingleObject(request.hEvent, 0));
    HANDLE client = join(0);
    TRY(GetOverlappedResult(server, &request, &count, TRUE));
    TRY(ReadFile(server, bytes, 10, NULL, &request));
    TRY(GetOverlappedResult(server, &request, &count, FALSE));
    TRY(GetOverlappedResultEx(server, &request, &count, 1, FALSE));
    put(client, "late");
    TRY(GetOverlappedResult(server, &request, &count, TRUE));
    printf("%.*s\n", (int)count, bytes);

    ReadFile(server, bytes, 10, NULL, &request);
    TRY(CancelIoEx(server, &marked));
    TRY(CancelIoEx(server, &request));
    TRY(GetOverlappedResult(server, &request, &count, TRUE));
    TRY(WriteFile(server, bytes, sizeof bytes, NULL, &request));
    TRY(CancelIo(server));
    TRY(GetOverlappedResult(server, &request, &count, TRUE));

    TRY(ReadFileEx(server, bytes, 10, &marked, finished));
    put(client, "abc");
    NUMBER(SleepEx(INFINITE, TRUE));
    TRY(WriteFileEx(server, "x", 1, &marked, finished));
    NUMBER(SleepEx(INFINITE, TRUE));
    TEXT_(get(client, 100));
    ReadFile(server, bytes, 10, NULL, &request);
    CloseHandle(client);
    TRY(GetOverlappedResult(server, &request, &count, TRUE));
    CloseHandle(server);
}

static void dequeue(HANDLE port) {
    ULONG_PTR key = 0;
    OVERLAPPED *request;
    count = 0;
    TRY(GetQueuedCompletionStatus(port, &count, &key, &request, 0));
    if (request) printf("  key %d, %lu bytes, offset %lu\n", (int)key, count, request->Offset);
}

static void ports(void) {
    OVERLAPPED request = {.Offset = 1}, quiet = {.hEvent = (char *)CreateEventA(NULL, TRUE, FALSE, NULL) + 1};
    HANDLE server = serve(PIPE_ACCESS_DUPLEX | FILE_FLAG_OVERLAPPED, 0), client = join(0);
    HANDLE port = OPEN(CreateIoCompletionPort(server, NULL, 11, 0));
    TRY(CreateIoCompletionPort(server, port, 12, 0));
    TRY(CreateIoCompletionPort(client, port, 13, 0));
    ReadFile(server, bytes, 10, NULL, &request);
    dequeue(port);
    put(client, "abc");
    dequeue(port);
    TRY(WriteFile(server, "ab", 2, NULL, &request));
    dequeue(port);
    TRY(WriteFile(server, "ab", 2, NULL, &quiet));
    TRY(SetFileCompletionNotificationModes(server, FILE_SKIP_COMPLETION_PORT_ON_SUCCESS));
    TRY(WriteFile(server, "ab", 2, NULL, &request));
    dequeue(port);
    ReadFile(server, bytes, 10, NULL, &request);
    CloseHandle(client);
    dequeue(port);

    make("file", "0123");
    HANDLE file = open_as("file", GENERIC_READ, 0, OPEN_EXISTING, FILE_FLAG_OVERLAPPED);
    CreateIoCompletionPort(file, port, 14, 0);
    ReadFile(file, bytes, 10, NULL, &request);
    TRY(PostQueuedCompletionStatus(port, 5, 15, NULL));
    OVERLAPPED_ENTRY entries[4];
    ULONG removed;
    TRY(GetQueuedCompletionStatusEx(port, entries, 4, &removed, INFINITE, FALSE));
    for (ULONG i = 0; i < removed; i++) printf("%d %lu\n", (int)entries[i].lpCompletionKey, entries[i].dwNumberOfBytesTransferred);
    TRY(GetQueuedCompletionStatusEx(port, entries, 4, &removed, 1, TRUE));
}

int main(void) {
    anonymous();
    named();
    overlapped();
    ports();
}
