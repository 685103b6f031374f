#include "worker.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static void require_success(const Worker *worker, bool succeeded) {
    if (!succeeded)
        fail(worker->environment, AJ_ERROR_FILE, NULL, "cannot start a worker: %s",
             strerror(errno));
}

void worker_open(Worker *worker, Environment *environment, const FuzzOptions *options) {
    *worker = (Worker){environment, options, .log = tmpfile()};
    require_success(worker, worker->log);
    Desk *desk =
        mmap(NULL, sizeof(Desk), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require_success(worker, desk != MAP_FAILED);
    worker->desk = desk;
}

// A byte on the socket asks for a trial, and a byte back says that it is done.
static _Noreturn void serve(const Worker *worker, int socket) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    dup2(fileno(worker->log), STDOUT_FILENO);
    dup2(fileno(worker->log), STDERR_FILENO);
    setenv("ADJOIN_VERIFY", "1", 1);
    Environment environment = {0};
    Contexts contexts = {.arena.environment = &environment};
    Desk *desk = worker->desk;
    for (char byte = 0; read(socket, &byte, 1) == 1;) {
        run_trial(&contexts, worker->options, &desk->request, &desk->progress, &desk->tally);
        send(socket, &byte, 1, MSG_NOSIGNAL);
    }
    _exit(0);
}

static void start_child(Worker *worker) {
    int sockets[2];
    require_success(worker, socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) == 0);
    fflush(NULL);
    pid_t child = fork();
    require_success(worker, child >= 0);
    close(sockets[!child]);
    if (!child)
        serve(worker, sockets[0]);
    worker->child = child;
    worker->socket = sockets[1];
}

static int end_child(Worker *worker) {
    int status = 0;
    kill(worker->child, SIGKILL);
    waitpid(worker->child, &status, 0);
    close(worker->socket);
    worker->child = 0;
    return status;
}

void worker_retire(Worker *worker) {
    if (worker->child)
        end_child(worker);
}

static Verdict lose_child(Worker *worker, VerdictKind kind) {
    int status = end_child(worker);
    Verdict verdict = {.kind = kind};
    memcpy(verdict.side, worker->desk->progress.side, sizeof verdict.side);
    char *message = verdict.message;
    size_t room = sizeof verdict.message;
    int length = kind == VERDICT_HANGS ? snprintf(message, room, "it had not ended after %u s\n",
                                                  worker->options->patience)
                 : WIFSIGNALED(status)
                     ? snprintf(message, room, "%s\n", strsignal(WTERMSIG(status)))
                     : snprintf(message, room, "it exited with status %d\n", WEXITSTATUS(status));
    ssize_t printed = pread(fileno(worker->log), message + length, room - (size_t)length - 1, 0);
    message[length + MAX(printed, 0) - (printed <= 0)] = '\0';
    return verdict;
}

Verdict worker_run(Worker *worker) {
    if (!worker->child)
        start_child(worker);
    rewind(worker->log);
    require_success(worker, ftruncate(fileno(worker->log), 0) == 0 &&
                                lseek(fileno(worker->log), 0, SEEK_SET) == 0);
    char byte = 0;
    send(worker->socket, &byte, 1, MSG_NOSIGNAL);
    const volatile uint64_t *sides_run = &worker->desk->progress.sides_run;
    uint64_t seen = *sides_run;
    for (uint32_t waited = 0; poll(&(struct pollfd){worker->socket, POLLIN, 0}, 1, 1000) <= 0;) {
        waited = seen == *sides_run ? waited + 1 : 0;
        seen = *sides_run;
        if (waited >= worker->options->patience)
            return lose_child(worker, VERDICT_HANGS);
    }
    if (read(worker->socket, &byte, 1) != 1)
        return lose_child(worker, VERDICT_CRASHES);
    return worker->desk->progress.verdict;
}

void worker_close(Worker *worker) {
    worker_retire(worker);
    if (worker->desk)
        munmap(worker->desk, sizeof(Desk));
    if (worker->log)
        fclose(worker->log);
}
