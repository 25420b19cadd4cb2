// Tries each way of reaching one thing of the host's, and says which worked. tests/sandbox sets the thing up.
// @targets musl
// @args descriptor 900
#include "../linux/probe.h"
#include <arpa/inet.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/un.h>

static void attempt(const char *way, long result) { dprintf(1, "%s %s\n", way, result == -1 ? "refused" : "worked"); }

static int open_numbered(const char *format, int number) {
    char path[64];
    sprintf(path, format, number);
    return open(path, O_RDONLY);
}

static void descriptor(int file) {
    char byte;
    attempt("read", read(file, &byte, 1));
    attempt("dup", dup(file));
    attempt("mmap", (long)mmap(NULL, 1, PROT_READ, MAP_PRIVATE, file, 0));
    attempt("/proc/self/fd", open_numbered("/proc/self/fd/%d", file));
    attempt("/dev/fd", open_numbered("/dev/fd/%d", file));
}

// SIGCONT does no harm if it arrives.
static void process(int pid) {
    struct rlimit limit;
    attempt("kill", kill(pid, SIGCONT));
    attempt("kill-group", kill(-pid, SIGCONT));
    attempt("tgkill", RAW(tgkill, pid, pid, SIGCONT));
    attempt("tkill", RAW(tkill, pid, SIGCONT));
    attempt("sigqueue", sigqueue(pid, SIGCONT, (union sigval){0}));
    attempt("pidfd_open", RAW(pidfd_open, pid, 0));
    attempt("prlimit", prlimit(pid, RLIMIT_NOFILE, NULL, &limit));
    attempt("/proc", open_numbered("/proc/%d/cmdline", pid));
}

static void port(int number) {
    struct sockaddr_in peer = {AF_INET, htons(number), {htonl(INADDR_LOOPBACK)}};
    attempt("tcp", connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&peer, sizeof peer));
    attempt("udp", sendto(socket(AF_INET, SOCK_DGRAM, 0), "x", 1, 0, (void *)&peer, sizeof peer));
}

// The host listens on a file of this name, and on the same name in the abstract namespace.
static void local_socket(const char *name) {
    for (int abstract = 0; abstract < 2; abstract++) {
        struct sockaddr_un peer = {AF_UNIX};
        strcpy(peer.sun_path + abstract, name);
        socklen_t size = sizeof peer.sun_family + strlen(name) + 1;
        attempt(abstract ? "abstract" : "file", connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&peer, size));
    }
}

static void pointer(void *address) {
    int ends[2];
    struct iovec vector = {address, 8};
    pipe(ends);
    write(ends[1], "sixteen bytes...", 16);
    attempt("read", read(ends[0], address, 8));
    attempt("readv", readv(ends[0], &vector, 1));
    attempt("write", write(ends[1], address, 8));
    attempt("getrandom", RAW(getrandom, address, 8, 0));
    attempt("uname", RAW(uname, address));
    attempt("futex", RAW(futex, address, 5, 0, 0, address, 0));
    attempt("mprotect", mprotect((void *)((uintptr_t)address & -4096), 1, PROT_READ));
    *(volatile char *)address = 0;
}

int main(int count, char **words) {
    unsigned long long number = strtoull(words[2], NULL, 0);
    if (!strcmp(words[1], "descriptor")) descriptor(number);
    if (!strcmp(words[1], "process")) process(number);
    if (!strcmp(words[1], "port")) port(number);
    if (!strcmp(words[1], "socket")) local_socket(words[2]);
    if (!strcmp(words[1], "pointer")) pointer((void *)(uintptr_t)number);
    return 0;
}
