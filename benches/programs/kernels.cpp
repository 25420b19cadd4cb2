// Small loops that each lean on one thing: `kernels NAME SCALE`.
#define _FILE_OFFSET_BITS 64
#include <dirent.h>
#include <immintrin.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#ifdef _WIN32
#include <process.h>
#define LIBRARY_SUFFIX "dll"
#define mkdir(path, mode) mkdir(path)
#include <windows.h>
#else
#define LIBRARY_SUFFIX "so"
#include <dlfcn.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#endif

#define OUT_OF_LINE __attribute__((noinline, noclone))

static char *self;
static unsigned seed = 1;
static unsigned next_random() { return (seed = seed * 1103515245 + 12345) >> 8; }

template <typename Real> static unsigned mandelbrot(int scale) {
    unsigned inside = 0;
    for (int row = 0; row < 600 * scale; row++)
        for (int column = 0; column < 1000; column++) {
            Real cx = column / Real(400) - 2, cy = row % 600 / Real(300) - 1, x = 0, y = 0;
            int step = 0;
            for (; step < 700 && x * x + y * y < 4; step++) {
                Real moved = x * x - y * y + cx;
                y = 2 * x * y + cy;
                x = moved;
            }
            inside += step == 700;
        }
    return inside;
}

__attribute__((target("avx2,fma"))) static unsigned avx2(int scale) {
    const int size = 128;
    static float a[size][size], b[size][size], product[size][size];
    for (int i = 0; i < size * size; i++) a[i / size][i % size] = i % 3, b[i / size][i % size] = i % 5 == 0;
    for (int round = 0; round < 6000 * scale; round++) {
        memset(product, 0, sizeof product);
        for (int i = 0; i < size; i++)
            for (int k = 0; k < size; k++)
                for (int j = 0; j < size; j += 8) {
                    __m256 sum = _mm256_loadu_ps(&product[i][j]);
                    sum = _mm256_fmadd_ps(_mm256_set1_ps(a[i][k]), _mm256_loadu_ps(&b[k][j]), sum);
                    _mm256_storeu_ps(&product[i][j], sum);
                }
    }
    return product[7][9];
}

OUT_OF_LINE static unsigned descend(unsigned depth) {
    return depth < 2 ? depth : descend(depth - 1) * 3 ^ descend(depth - 2);
}

static unsigned calls(int scale) {
    unsigned total = 0;
    for (int round = 0; round < 2 * scale; round++) total += descend(38 + round % 2);
    return total;
}

static unsigned allocate(int scale) {
    static char *blocks[4096];
    unsigned total = 0;
    for (int round = 0; round < 15000000 * scale; round++) {
        char *&block = blocks[next_random() % 4096];
        if (block) total += *block;
        free(block);
        block = (char *)malloc(8 + next_random() % 500);
        *block = round & 63;
    }
    return total;
}

static unsigned format(int scale) {
    char text[100];
    unsigned total = 0;
    for (int round = 0; round < 2000000 * scale; round++)
        total += sprintf(text, "%d %s %08x %.3f", round, "word", next_random(), round / 8.0) + text[9];
    return total;
}

static unsigned strings(int scale) {
    static char from[256], to[256];
    unsigned total = 0;
    memset(from, 'x', 255);
    for (int round = 0; round < 30000000 * scale; round++) {
        volatile size_t length = round * 7 % 64;
        memcpy(to, from, length);
        to[length] = 0;
        total += strlen(to) + (memcmp(to, from, length) == 0);
    }
    return total;
}

static unsigned sort(int scale) {
    static int numbers[500000];
    unsigned total = 0;
    for (int round = 0; round < 10 * scale; round++) {
        for (int &number : numbers) number = next_random();
        qsort(numbers, 500000, sizeof(int), [](const void *a, const void *b) { return *(int *)a - *(int *)b; });
        total += numbers[1000];
    }
    return total;
}

OUT_OF_LINE static int fail(int depth) {
    if (depth == 0) throw 3;
    return fail(depth - 1) * 2 + next_random();
}

static unsigned exceptions(int scale) {
    unsigned total = 0;
    for (int round = 0; round < 100000 * scale; round++) try {
            fail(round % 8);
        } catch (int thrown) {
            total += thrown;
        }
    return total;
}

static unsigned system_calls(int scale) {
    FILE *file = fopen(self, "rb");
    setvbuf(file, nullptr, _IONBF, 0);
    unsigned total = 0;
    for (int round = 0; round < 500000 * scale; round++) {
        fseek(file, round % 2, SEEK_SET);
        total += fgetc(file);
    }
    return total;
}

// Adds up the size and the first byte of every file beneath a folder.
static unsigned walk(const char *path) {
    unsigned total = 0;
    DIR *folder = opendir(path);
    while (dirent *entry = readdir(folder)) {
        char child[600];
        struct stat status;
        sprintf(child, "%s/%s", path, entry->d_name);
        if (entry->d_name[0] == '.' || stat(child, &status) != 0) continue;
        if (S_ISDIR(status.st_mode)) {
            total += walk(child);
        } else if (FILE *file = fopen(child, "rb")) {
            total += status.st_size + fgetc(file);
            fclose(file);
        }
    }
    closedir(folder);
    return total;
}

// The tree of 1,000 small files is made by the first run, and left for the others.
static unsigned paths(int scale) {
    char path[64];
    struct stat status;
    bool exists = stat("tree/9/9/9.txt", &status) == 0;
    mkdir("tree", 0777);
    for (int i = 0; i < 1000 && !exists; i++) {
        sprintf(path, "tree/%d", i / 100), mkdir(path, 0777);
        sprintf(path, "tree/%d/%d", i / 100, i / 10 % 10), mkdir(path, 0777);
        sprintf(path, "tree/%d/%d/%d.txt", i / 100, i / 10 % 10, i % 10);
        FILE *file = fopen(path, "wb");
        fprintf(file, "%*d", i % 200, i);
        fclose(file);
    }
    unsigned total = 0;
    for (int round = 0; round < 50 * scale; round++) total += walk("tree");
    return total;
}

static unsigned spawn(int scale) {
    char nothing[] = "nothing", *arguments[] = {self, nothing, nullptr};
    unsigned succeeded = 0;
    for (int round = 0; round < 100 * scale; round++) {
#ifdef _WIN32
        succeeded += _spawnv(_P_WAIT, self, arguments) == 0;
#else
        int child, status = 1;
        if (posix_spawn(&child, self, nullptr, nullptr, arguments, environ) == 0) waitpid(child, &status, 0);
        succeeded += status == 0;
#endif
    }
    return succeeded;
}

// Appends counting loops to one writable and executable buffer, and runs each.
static unsigned jit(int scale) {
    const size_t size = 1 << 20;
#ifdef _WIN32
    char *code = (char *)VirtualAlloc(nullptr, size, MEM_COMMIT, PAGE_EXECUTE_READWRITE);
#else
    char *code = (char *)mmap(nullptr, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
#endif
    // mov eax, SEED; mov ecx, 100000; again: lea eax, [eax + ecx * 2]; rol eax, 3; dec ecx; jnz again; ret
    const char loop[] = "\xb8SEED\xb9\xa0\x86\x01\x00\x8d\x04\x48\xc1\xc0\x03\xff\xc9\x75\xf6\xc3";
    unsigned total = 0;
    for (int round = 0; round < 5000 * scale; round++) {
        char *function = code + round * 64 % size;
        memcpy(function, loop, sizeof loop);
        memcpy(function + 1, &round, 4);
        total += ((unsigned (*)())function)();
    }
    return total;
}

// Many mappings that cannot merge, made, changed and released.
static unsigned mappings(int scale) {
    const size_t size = 64 << 10, count = 2000 * scale;
    char **blocks = (char **)malloc(count * sizeof(char *));
    unsigned total = 0;
    for (int round = 0; round < 10; round++) {
        for (size_t i = 0; i < count; i++) {
#ifdef _WIN32
            blocks[i] = (char *)VirtualAlloc(nullptr, size, MEM_RESERVE, PAGE_NOACCESS);
            VirtualAlloc(blocks[i], 4096, MEM_COMMIT, PAGE_READWRITE);
#else
            blocks[i] = (char *)mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            mprotect(blocks[i], 4096, PROT_READ | PROT_WRITE);
#endif
            *blocks[i] = i & 63;
        }
        for (size_t i = 0; i < count; i++) {
            total += *blocks[i];
#ifdef _WIN32
            VirtualFree(blocks[i], 0, MEM_RELEASE);
#else
            munmap(blocks[i], size);
#endif
        }
    }
    return total;
}

// Loads every library that the benchmark has put in `modules`, a hundred for each step of scale.
static unsigned modules(int scale) {
    unsigned total = 0;
    for (int i = 0; i < 100 * scale; i++) {
        char path[64];
        sprintf(path, "./modules/%d-%d.%s", (int)sizeof(void *), i, LIBRARY_SUFFIX);
#ifdef _WIN32
        total += ((int (*)())GetProcAddress(LoadLibraryA(path), "answer"))();
#else
        total += ((int (*)())dlsym(dlopen(path, RTLD_NOW), "answer"))();
#endif
    }
    return total;
}

static unsigned one_thread(int scale) { return mandelbrot<double>(2 * scale); }

static unsigned two_threads(int scale) {
    static int shared_scale = scale;
    static unsigned other;
#ifdef _WIN32
    struct Body {
        static DWORD WINAPI run(void *) { return other = mandelbrot<double>(shared_scale); }
    };
    HANDLE thread = CreateThread(nullptr, 0, Body::run, nullptr, 0, nullptr);
    unsigned own = mandelbrot<double>(scale);
    WaitForSingleObject(thread, INFINITE);
#else
    pthread_t thread;
    pthread_create(&thread, nullptr, [](void *unused) { return other = mandelbrot<double>(shared_scale), unused; }, nullptr);
    unsigned own = mandelbrot<double>(scale);
    pthread_join(thread, nullptr);
#endif
    return own + other;
}

int main(int count, char **arguments) {
    static const struct {
        const char *name;
        unsigned (*run)(int);
    } kernels[] = {
        {"scalar", mandelbrot<double>}, {"x87", mandelbrot<long double>}, {"avx2", avx2}, {"calls", calls},
        {"malloc", allocate}, {"printf", format}, {"strings", strings}, {"qsort", sort}, {"exceptions", exceptions},
        {"syscalls", system_calls}, {"spawn", spawn}, {"jit", jit}, {"one-thread", one_thread},
        {"two-threads", two_threads}, {"mappings", mappings}, {"modules", modules}, {"paths", paths},
    };
    self = arguments[0];
    for (auto &kernel : kernels)
        if (count == 3 && strcmp(kernel.name, arguments[1]) == 0) printf("%u\n", kernel.run(atoi(arguments[2])));
}
