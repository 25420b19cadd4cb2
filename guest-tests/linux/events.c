// poll, select, epoll, event and timer descriptors, local sockets and pseudo-terminals.
// @targets musl
#include "probe.h"
#include <poll.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <termios.h>

static char buffer[64];

static void waiting(void) {
    int event = CALL(eventfd2, 1, O_NONBLOCK), idle = CALL(eventfd, 0), timer = CALL(timerfd_create, CLOCK_MONOTONIC, 0);
    struct pollfd list[] = {{event, POLLIN}, {idle, POLLIN}, {99, POLLIN}, {-1, POLLIN}};
    KernelTime brief = {0, 1000}, setting[] = {{0, 0}, {0, 2000000}};
    CALL(poll, list, 4, -1), SHOW(list[0].revents | list[2].revents);
    CALL(ppoll, list + 1, 1, &brief, NULL, 8), SHOW(brief.fraction);
    unsigned long set = 1 << event | 1 << idle, closed = 1 << 20;
    SHOW(syscall(BY_WIDTH(SYS__newselect, SYS_select), 9, &set, NULL, NULL, &brief)), SHOW(set);
    CALL(pselect6, 21, &closed, NULL, NULL, NULL, NULL);

    int epoll = CALL(epoll_create1, 0);
    struct epoll_event found[2];
    CALL(epoll_create, 0);
    CALL(epoll_ctl, epoll, EPOLL_CTL_ADD, timer, &(struct epoll_event){EPOLLIN | EPOLLET, {.u64 = 77}});
    CALL(epoll_wait, epoll, found, 2, 1);
    SHOW(syscall(BY_WIDTH(325, 286), timer, 0, setting, NULL));
    CALL(epoll_pwait, epoll, found, 2, -1, NULL, 8), SHOW(found->data.u64);
    CALL(epoll_pwait2, epoll, found, 2, &(KernelTime64){0, 1000}, NULL, 8);
    SHOW(syscall(BY_WIDTH(326, 287), timer, setting) ?: setting[1].fraction);
#ifdef __i386__
    KernelTime64 wide[] = {{0, 0}, {50, 0}};
    CALL(ppoll_time64, list, 1, wide, NULL, 8), CALL(pselect6_time64, 0, NULL, NULL, NULL, wide, NULL);
    CALL(timerfd_settime64, timer, 0, wide, NULL), CALL(timerfd_gettime64, timer, wide), SHOW(wide[1].seconds > 9);
#endif
}

static void watching(void) {
    int watcher = CALL(inotify_init), idle = CALL(inotify_init1, O_NONBLOCK);
    int watch = CALL(inotify_add_watch, watcher, ".", IN_CREATE);
    mkdir("made", 0700), CALL(read, watcher, buffer, sizeof buffer), report(((struct inotify_event *)buffer)->name, 0);
    CALL(inotify_rm_watch, watcher, watch), CALL(read, idle, buffer, sizeof buffer);
}

static void sockets(void) {
    struct sockaddr_un address = {AF_UNIX, "socket"}, seen;
    socklen_t size = sizeof seen;
    int server = CALL(socket, AF_UNIX, SOCK_STREAM, 0), client = socket(AF_UNIX, SOCK_STREAM, 0), value = 1, pair[2];
    CALL(connect, client, &address, size), CALL(bind, server, &address, size), CALL(bind, client, &address, size);
    CALL(listen, server, 1), CALL(connect, client, &address, size);
    int peer = CALL(accept4, server, NULL, NULL, SOCK_CLOEXEC);
    SHOW(accept(client, NULL, NULL));
    CALL(getpeername, client, &seen, &size), report(seen.sun_path, size), CALL(getsockname, client, &seen, &size), SHOW(size);
    CALL(sendto, client, "ping", 4, 0, NULL, 0), CALL(recvfrom, peer, buffer, 9, MSG_PEEK, NULL, NULL);
    CALL(shutdown, client, SHUT_WR), CALL(sendto, client, "", 1, MSG_NOSIGNAL, NULL, 0);
    size = sizeof value;
    CALL(setsockopt, peer, SOL_SOCKET, SO_KEEPALIVE, &value, size);
    CALL(getsockopt, peer, SOL_SOCKET, SO_DOMAIN, &value, &size), SHOW(value);

    CALL(socketpair, AF_UNIX, SOCK_DGRAM, 0, pair);
    struct { struct cmsghdr header; int fd; } control = {{.cmsg_len = CMSG_LEN(4), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}, peer};
    struct msghdr message = {.msg_iov = &(struct iovec){buffer, 3}, .msg_iovlen = 1, .msg_control = &control};
    message.msg_controllen = sizeof control;
    CALL(sendmsg, pair[0], &message, 0), CALL(recvmsg, pair[1], &message, 0), SHOW(control.fd);
    CALL(read, control.fd, buffer, 9);
#ifdef __i386__
    long arguments[] = {pair[0], (long)buffer, 2, 0};
    CALL(socketcall, 9, arguments);
#endif
}

static void terminals(void) {
    int master = posix_openpt(O_RDWR | O_NOCTTY);
    SHOW(unlockpt(master));
    int slave = open(ptsname(master), O_RDWR | O_NOCTTY);
    SHOW(strcmp(ttyname(slave), ptsname(master)));
    struct termios modes;
    tcgetattr(slave, &modes), modes.c_lflag &= ~ECHO, SHOW(tcsetattr(slave, TCSANOW, &modes));
    write(master, "line\r", 5), CALL(read, slave, buffer, 9), SHOW(buffer[4]);
    pid_t child = fork();
    if (!child) {
        setsid(), SHOW(RAW(ioctl, slave, 0x540e, 0) ?: tcgetpgrp(slave) == getpid());
        write(master, "\003", 1);
        for (;;) pause();
    }
    SHOW(status_of(child));
}

int main(void) {
    signal(SIGINT, SIG_DFL);
    waiting();
    watching();
    sockets();
    terminals();
}
