// Files, folders, descriptors and attributes.
// @targets musl
#include "probe.h"
#include <dirent.h>
#include <sys/file.h>
#include <sys/uio.h>

static char buffer[4096];
static struct stat status;

static void transfer(void) {
    int fd = CALL(creat, "a", 0644);
    struct iovec parts[] = {{"hello ", 6}, {"world", 5}}, into[] = {{buffer, 2}, {buffer + 2, 3}};
    CALL(writev, fd, parts, 2);
    CALL(read, fd, buffer, 1);
    CALL(close, fd);
    CALL(close, fd);
    fd = CALL(open, "a", O_RDWR);
    CALL(pwrite64, fd, "W", 1, OFFSET(6));
    CALL(pread64, fd, buffer, 99, OFFSET(0));
    SHOW(strcmp(buffer, "hello World"));
    CALL(readv, fd, into, 2);
    CALL(preadv, fd, into, 2, 6L, 0L);
    CALL(pwritev, fd, parts, 2, 11L, 0L);
    CALL(pwritev2, fd, parts, 1, -1L, -1L, 0);
    CALL(preadv2, fd, into, 2, -1L, -1L, 0);
    CALL(lseek, fd, -2L, SEEK_END);
    CALL(read, fd, (char *)8, 1);
    SHOW(lseek(fd, 5LL << 32, SEEK_SET) >> 32);
    CALL(fsync, fd), CALL(fdatasync, fd), CALL(syncfs, -1);
    SHOW(sync_file_range(fd, 0, 0, 0));
    CALL(fadvise64, fd, OFFSET(0), 0L, 99);
    SHOW(posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM));
    SHOW(readahead(fd, 0, 1));

    int ends[2], copy = CALL(openat, AT_FDCWD, "b", O_CREAT | O_EXCL | O_RDWR, 0600), other[2];
    int64_t at = 1;
    long short_at = 2;
    CALL(pipe, ends), CALL(pipe2, other, O_NONBLOCK | O_CLOEXEC);
    CALL(sendfile, ends[1], fd, &short_at, 3);
    CALL(copy_file_range, fd, &at, copy, NULL, 4, 0);
    SHOW(at * 100 + short_at);
    CALL(tee, ends[0], other[1], 2, 0);
    CALL(splice, ends[0], NULL, copy, NULL, 9, 0);
    CALL(read, other[0], buffer, 9), CALL(read, other[0], buffer, 9);
    CALL(ioctl, ends[0], 0x5401, buffer);
    CALL(fcntl, other[0], F_GETFD), CALL(fcntl, other[0], F_GETFL), CALL(fcntl, fd, F_DUPFD, 40);
    CALL(dup, 40), CALL(dup2, 40, 40), CALL(dup3, 40, 41, O_CLOEXEC), CALL(dup3, 40, 40, 0);
    CALL(close_range, 40, 50, 0), CALL(dup, 41);
    CALL(ftruncate, copy, 100L), CALL(truncate, "b", 50L), CALL(fallocate, copy, 0, OFFSET(0), OFFSET(70));
    SHOW(fstat(copy, &status) ?: status.st_size);
    CALL(flock, fd, LOCK_EX), CALL(flock, open("a", O_RDONLY), LOCK_SH | LOCK_NB);
    struct flock lock = {.l_type = F_WRLCK, .l_start = 3, .l_len = 4}, query = {.l_type = F_RDLCK};
    SHOW(fcntl(copy, F_OFD_SETLK, &lock));
    SHOW(fcntl(open("b", O_RDONLY), F_GETLK, &query) ?: query.l_start * 10 + query.l_len);
#ifdef __i386__
    CALL(sendfile64, ends[1], fd, &at, 1), CALL(truncate64, "b", 0, 1), CALL(ftruncate64, copy, 3, 0);
#endif
}

static void names(void) {
    CALL(mkdir, "d", 0777), CALL(mkdirat, AT_FDCWD, "d/e/", 0700), CALL(mkdir, "d", 0777), CALL(mkdir, "a/x", 0777);
    CALL(symlink, "../a", "d/link"), CALL(link, "a", "d/hard"), CALL(mknod, "d/fifo", S_IFIFO | 0600, 0);
    int folder = open("d", O_DIRECTORY);
    CALL(symlinkat, "loop", folder, "loop"), CALL(open, "d/loop", O_RDONLY), CALL(open, "d/link", O_NOFOLLOW);
    CALL(linkat, folder, "link", folder, "e/a", AT_SYMLINK_FOLLOW), CALL(mknodat, folder, "plain", 0600, 0);
    CALL(readlink, "d/link", buffer, 99), CALL(readlinkat, folder, "hard", buffer, 99);
    SHOW(stat("d/link", &status) ?: status.st_nlink);
    CALL(rename, "d", "moved"), CALL(renameat, folder, "hard", folder, "soft");
    CALL(renameat2, folder, "soft", folder, "link", 1);
    CALL(access, "moved/soft", R_OK), CALL(faccessat, folder, "plain", X_OK), CALL(faccessat2, folder, "loop", F_OK, 0x100);
    CALL(rmdir, "moved"), CALL(unlink, "moved/e"), CALL(unlinkat, folder, "e/a", 0), CALL(unlink, "a/");
    CALL(getdents, folder, buffer, sizeof buffer), CALL(getdents64, folder, buffer, sizeof buffer);
    lseek(folder, 0, SEEK_SET);
    CALL(getdents64, folder, buffer, 8);
    struct dirent **entries;
    for (int count = scandir("moved", &entries, NULL, alphasort), i = 0; i < count; i++)
        report(entries[i]->d_name, entries[i]->d_type);
    CALL(fchdir, folder), CALL(chdir, "e"), CALL(getcwd, buffer, 2);
    SHOW(strcmp(strrchr(getcwd(buffer, sizeof buffer), '/'), "/e"));
    CALL(unlinkat, folder, "e", AT_REMOVEDIR), CALL(getcwd, buffer, sizeof buffer);
    fchdir(folder), CALL(chdir, "..");
}

static void attributes(void) {
    int fd = open("a", O_RDWR);
    KernelTime times[] = {{10, 1}, {20, 2}};
    long seconds[] = {30, 40};
#define AFTER(call, field) call, SHOW(stat("a", &status) ?: status.field)
    AFTER(CALL(chmod, "moved/link", 0640), st_mode), AFTER(CALL(fchmod, fd, 0604), st_mode);
    AFTER(CALL(fchmodat, AT_FDCWD, "a", 0600), st_mode), AFTER(SHOW(syscall(452, fd, "", 0700, AT_EMPTY_PATH)), st_mode);
    AFTER(CALL(utime, "a", seconds), st_mtime), AFTER(CALL(utimes, "a", times), st_mtim.tv_nsec);
    AFTER(CALL(futimesat, fd, NULL, times), st_atime), AFTER(CALL(utimensat, AT_FDCWD, "a", times, 0), st_mtim.tv_nsec);
    SHOW(chown("a", -1, getgid())), SHOW(lchown("moved/loop", -1, -1)), SHOW(fchown(fd, -1, -1));
    CALL(fchownat, AT_FDCWD, "none", -1, -1, 0);
    CALL(setxattr, "a", "user.k", "value", 5, 0), CALL(fsetxattr, fd, "user.k", "", 0, 1);
    CALL(lsetxattr, "a", "user.l", "v", 1, 0), CALL(getxattr, "a", "user.k", NULL, 0);
    CALL(fgetxattr, fd, "user.k", buffer, 2), CALL(lgetxattr, "a", "user.l", buffer, 9);
    CALL(listxattr, "none", buffer, 99), CALL(flistxattr, -1, buffer, 99), CALL(llistxattr, "a", buffer, 1);
    CALL(removexattr, "a", "user.k"), CALL(fremovexattr, fd, "user.k"), CALL(lremovexattr, "a", "user.l");
    CALL(statx, AT_FDCWD, "a", 0, 0xfff, buffer), SHOW(*(int64_t *)(buffer + 40));
    CALL(statfs, ".", buffer), CALL(fstatfs, fd, buffer), SHOW(((long *)buffer)[1]);
#ifdef __i386__
    KernelTime64 far[] = {{1, 0}, {1LL << 32, 5}};
    AFTER(CALL(utimensat_time64, fd, NULL, far, 0), st_mtim.tv_nsec);
    CALL(stat64, "a", buffer), CALL(lstat64, "none", buffer), CALL(fstat64, fd, buffer);
    CALL(fstatat64, AT_FDCWD, "a", buffer, 0), SHOW(*(int *)(buffer + 44));
    CALL(statfs64, ".", 84, buffer), CALL(fstatfs64, fd, 83, buffer);
#else
    CALL(lstat, "moved/link", &status), SHOW(status.st_size), CALL(newfstatat, fd, "", &status, AT_EMPTY_PATH);
#endif
}

int main(void) {
    umask(027);
    CALL(umask, 022);
    transfer();
    names();
    attributes();
}
