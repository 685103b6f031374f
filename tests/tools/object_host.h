// The program around an object in tests/object_tools.py: main PASSES THREADS POOL COUNT. PASSES
// is digits: 0 for the kernel, and 1 for its gradient.
//
// Argument k is in the file k.bin, and goes back there. It ends where a page does, before one that
// may not be touched. The exit status is the call's.

#pragma once

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_ARGUMENTS = 128, PAGE = 1 << 16, MOST_WORKERS = 64 };

static int run_pass(int pass, aj_call *call, void **arguments);

static FILE *open_argument(int position, const char *mode) {
    char name[32];
    snprintf(name, sizeof name, "%d.bin", position);
    return fopen(name, mode);
}

static void *load(int position, size_t *size) {
    FILE *file = open_argument(position, "rb");
    fseek(file, 0, SEEK_END);
    *size = (size_t)ftell(file);
    rewind(file);
    size_t room = (*size / PAGE + 1) * PAGE;
    char *memory = mmap(NULL, room + PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE,
                        open("/dev/zero", O_RDONLY), 0);
    mprotect(memory + room, PAGE, PROT_NONE);
    if (fread(memory + room - *size, 1, *size, file) != *size)
        abort();
    fclose(file);
    return memory + room - *size;
}

typedef struct Worker {
    pthread_t thread;
    void (*work)(void *job, uint32_t k);
    void *job;
    uint32_t k;
} Worker;

static void *run_worker(void *data) {
    const Worker *worker = data;
    worker->work(worker->job, worker->k);
    return NULL;
}

static void share(void *most, void (*work)(void *job, uint32_t k), void *job, uint32_t count) {
    Worker workers[MOST_WORKERS];
    if (count > *(uint32_t *)most)
        *(uint32_t *)most = count;
    for (uint32_t k = count; k-- > 0;) {
        workers[k] = (Worker){.work = work, .job = job, .k = k};
        pthread_create(&workers[k].thread, NULL, run_worker, &workers[k]);
    }
    for (uint32_t k = 0; k < count; k++)
        pthread_join(workers[k].thread, NULL);
}

int main(int word_count, char **words) {
    void *arguments[MOST_ARGUMENTS];
    size_t sizes[MOST_ARGUMENTS];
    uint32_t shared = 0;
    aj_call call = {(uint32_t)atoi(words[2]), atoi(words[3]) ? share : NULL, .user = &shared};
    int count = atoi(words[word_count - 1]), status = AJ_CALL_OK;
    for (int i = 0; i < count; i++)
        arguments[i] = load(i, &sizes[i]);
    for (const char *pass = words[1]; *pass && status == AJ_CALL_OK; pass++)
        status = run_pass(*pass - '0', &call, arguments);
    fputs(call.error, stderr);
    for (int i = 0; i < count; i++) {
        FILE *file = open_argument(i, "wb");
        fwrite(arguments[i], 1, sizes[i], file);
        fclose(file);
    }
    FILE *file = fopen("shared", "w");
    fprintf(file, "%u", shared);
    fclose(file);
    return status;
}
