#include "bench/transports/roudi.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench/bench.h"
#include "bench/process.h"

/* A publisher keeps its last chunk for the next loan, and only one message is ever under way. */
enum { CHUNKS_PER_SIZE = 2, CHUNK_GRANULE = 8 };

static pid_t roudi;
static FILE *roudi_output;

/* Returns a descriptor that survives exec, so that there is no file to remove. */
static int write_config(void)
{
    int config = memfd_create("roudi.toml", 0);
    require(config >= 0);
    require(dprintf(config, "[general]\nversion = 1\n[[segment]]\n") > 0);
    size_t previous = 0;
    for (size_t i = 0; i < settings.size_count; i++) {
        size_t bytes = (settings.sizes[i] + CHUNK_GRANULE - 1) / CHUNK_GRANULE * CHUNK_GRANULE;
        if (bytes > previous)
            require(dprintf(config, "[[segment.mempool]]\nsize = %zu\ncount = %d\n", bytes,
                            CHUNKS_PER_SIZE) > 0);
        previous = bytes;
    }
    return config;
}

static _Noreturn void become_roudi(int output)
{
    char config[32];
    snprintf(config, sizeof config, "/proc/self/fd/%d", write_config());
    /* Out of Ctrl-C's reach, so that it ends after its clients. */
    require(setpgid(0, 0) == 0);
    require(dup2(output, STDOUT_FILENO) >= 0 && dup2(output, STDERR_FILENO) >= 0);
    /* If the benchmark is killed, writing to its pipe must not cut the clean-up short. */
    signal(SIGPIPE, SIG_IGN);
    execlp("iox-roudi", "iox-roudi", "--config-file", config, "--monitoring-mode", "off",
           "--log-level", "error", "--kill-delay", "0", (char *)NULL);
    perror("iox-roudi");
    _exit(1);
}

const char *roudi_start(void)
{
    int output[2];
    require(pipe2(output, O_CLOEXEC) == 0);
    roudi = fork_dependent(SIGTERM);
    if (roudi == 0)
        become_roudi(output[1]);
    close(output[1]);
    roudi_output = fdopen(output[0], "r");
    require(roudi_output);

    char said[2048] = "";
    size_t length = 0;
    for (char line[512]; fgets(line, sizeof line, roudi_output);) {
        if (strstr(line, "RouDi is ready"))
            return NULL;
        snprintf(said + length, sizeof said - length, "%s", line);
        length = strlen(said);
    }
    roudi_stop();
    fputs(said, stderr);
    return "iox-roudi did not start: it needs room in /dev/shm, and no other iox-roudi running";
}

void roudi_stop(void)
{
    kill(roudi, SIGTERM);
    fclose(roudi_output);
    waitpid(roudi, NULL, 0);
}
