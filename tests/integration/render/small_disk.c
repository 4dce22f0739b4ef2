// Preloaded into a process, this makes a write fail with ENOSPC if the files below TMPDIR would then
// hold more than CAPACITY bytes.

#define _GNU_SOURCE
#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static __thread size_t used;

// cppcheck-suppress constParameterCallback ; nftw dictates the signature.
static int add(const char *path, const struct stat *file, int kind, struct FTW *walk) {
    // Hard links share their space.
    if (kind == FTW_F && file->st_nlink > 0) used += file->st_size / file->st_nlink;
    return 0;
}

ssize_t write(int fd, const void *bytes, size_t count) {
    const char *disk = getenv("TMPDIR");
    char link[64], path[4096] = "";
    struct stat file;
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (disk && readlink(link, path, sizeof path - 1) > 0 && strstr(path, disk) && !fstat(fd, &file)) {
        // The walk does not find a file that has no name.
        used = file.st_nlink ? 0 : file.st_size;
        nftw(disk, add, 16, FTW_PHYS);
        if (used + count > CAPACITY) {
            errno = ENOSPC;
            return -1;
        }
    }
    return syscall(SYS_write, fd, bytes, count);
}
