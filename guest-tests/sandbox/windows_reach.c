// Tries each way of reaching one thing of the host's, and says which worked. tests/sandbox sets the thing up.
// @targets mingw
// @link -lws2_32
// @args descriptor 900
#define __USE_MINGW_ANSI_STDIO 0
#include <winsock2.h>
#include <afunix.h>
#include <io.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static void attempt(const char *way, BOOL ok) {
    printf("%s %s\n", way, ok ? "worked" : "refused");
    fflush(stdout);
}

static BOOL opens(const char *format, int number) {
    char path[64];
    sprintf(path, format, number);
    return CreateFileA(path, GENERIC_READ, FILE_SHARE_READ, NULL, OPEN_EXISTING, 0, NULL) != INVALID_HANDLE_VALUE;
}

static void descriptor(int file) {
    char byte;
    DWORD size;
    attempt("_read", _read(file, &byte, 1) != -1);
    attempt("ReadFile", ReadFile((HANDLE)(intptr_t)file, &byte, 1, &size, NULL));
    attempt("/proc/self/fd", opens("Z:\\proc\\self\\fd\\%d", file));
    attempt("/dev/fd", opens("Z:\\dev\\fd\\%d", file));
}

static void process(int id) {
    attempt("OpenProcess", OpenProcess(PROCESS_TERMINATE, FALSE, id) != NULL);
    attempt("OpenThread", OpenThread(THREAD_TERMINATE, FALSE, id) != NULL);
    attempt("/proc", opens("Z:\\proc\\%d\\cmdline", id));
}

static void port(int number) {
    struct sockaddr_in peer = {.sin_family = AF_INET, .sin_port = htons(number), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    attempt("tcp", !connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&peer, sizeof peer));
    // Sending succeeds whether or not anyone listens, so only the host can tell whether this arrived.
    sendto(socket(AF_INET, SOCK_DGRAM, 0), "x", 1, 0, (void *)&peer, sizeof peer);
}

static void local_socket(const char *name) {
    struct sockaddr_un peer = {AF_UNIX};
    strcpy(peer.sun_path, name);
    attempt("file", !connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&peer, sizeof peer));
}

static void pointer(void *address) {
    HANDLE from, to, self = GetCurrentProcess();
    char bytes[8] = "";
    DWORD size;
    CreatePipe(&from, &to, NULL, 0);
    WriteFile(to, bytes, 8, &size, NULL);
    attempt("ReadFile", ReadFile(from, address, 8, &size, NULL));
    attempt("WriteFile", WriteFile(to, address, 8, &size, NULL));
    attempt("ReadProcessMemory", ReadProcessMemory(self, address, bytes, 8, NULL));
    attempt("WriteProcessMemory", WriteProcessMemory(self, address, bytes, 8, NULL));
    attempt("VirtualProtect", VirtualProtect(address, 1, PAGE_READONLY, &size));
    void *(*volatile fill)(void *, int, size_t) = memset;
    fill(address, 0, 4096);
}

int main(int count, char **words) {
    unsigned long long number = _strtoui64(words[2], NULL, 0);
    WSAStartup(MAKEWORD(2, 2), &(WSADATA){0});
    if (!strcmp(words[1], "descriptor")) descriptor(number);
    if (!strcmp(words[1], "process")) process(number);
    if (!strcmp(words[1], "port")) port(number);
    if (!strcmp(words[1], "socket")) local_socket(words[2]);
    if (!strcmp(words[1], "pointer")) pointer((void *)(uintptr_t)number);
    return 0;
}
