// What the default sandbox refuses.
// @targets musl
// @spec docs/sandbox.md
// @stdout open("/etc/hostname", O_RDONLY): error 2
// @stdout open("/proc/self/mem", O_RDONLY): error 2
// @stdout open("/proc/1/cmdline", O_RDONLY): error 2
// @stdout access("/usr/bin", W_OK): error 30
// @stdout symlink("/etc/hostname", "link") ?: open("link", O_RDONLY): error 2
// @stdout kill(getppid(), 0): error 3
// @stdout socket(AF_INET, SOCK_STREAM, 0): error 97
// @stdout mknod("device", S_IFCHR | 0600, 0x103): error 1
// @stdout chroot("."): error 1
#include "../linux/probe.h"
#include <sys/socket.h>

int main(void) {
    SHOW(open("/etc/hostname", O_RDONLY));
    SHOW(open("/proc/self/mem", O_RDONLY));
    SHOW(open("/proc/1/cmdline", O_RDONLY));
    SHOW(access("/usr/bin", W_OK));
    SHOW(symlink("/etc/hostname", "link") ?: open("link", O_RDONLY));
    SHOW(kill(getppid(), 0));
    SHOW(socket(AF_INET, SOCK_STREAM, 0));
    SHOW(mknod("device", S_IFCHR | 0600, 0x103));
    SHOW(chroot("."));
}
