/* What tests/test_mpi.sh runs: the named scenarios, as four ranks of which the even ones share one
 * host and the odd ones another. It also writes and compares the example's files. */
#include <accel/mpi.h>
#include <accel/private/mpi.h>
#include <arpa/inet.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PATIENCE INT64_C(200000000000)
#define require(condition) ((condition) ? (void)0 : failed(#condition, __LINE__))
#define failed_with(status, words)                                                                 \
    (accel_last_status() == (status) && strstr(accel_last_error(), words))

enum { RANKS = 4 };

static accel_context *context;
static const accel_device *cpu;
static int rank;

static _Noreturn void failed(const char *condition, int line)
{
    fprintf(stderr, "rank %d, line %d: %s (%s)\n", rank, line, condition, accel_last_error());
    _exit(1);
}

static accel_tensor *filled(accel_dtype dtype, int64_t count, double value)
{
    return accel_fill(cpu, dtype, 1, &count, value);
}

static bool is_filled(accel_tensor *x, int64_t count, double value)
{
    double ends[2] = {NAN, NAN};
    accel_tensor *least = accel_min(x, ACCEL_ALL_AXES, NULL, false);
    accel_tensor *most = accel_max(x, ACCEL_ALL_AXES, NULL, false);
    accel_tensor_to_data(accel_cast(least, ACCEL_FLOAT64), &ends[0], sizeof(double));
    accel_tensor_to_data(accel_cast(most, ACCEL_FLOAT64), &ends[1], sizeof(double));
    return accel_tensor_elements(x) == count && ends[0] == value && ends[1] == value;
}

static accel_group *world(void)
{
    accel_group *group = accel_mpi_group_open(context, MPI_COMM_WORLD);
    require(group && accel_group_rank(group) == rank && accel_group_size(group) == RANKS);
    require(accel_group_host_count(group) == 2 && accel_group_local_rank(group) == rank / 2);
    return group;
}

static void check_collectives(accel_group *group, int64_t count)
{
    accel_tensor *own = filled(ACCEL_FLOAT32, count, rank + 1);
    require(is_filled(accel_group_all_reduce(group, own, ACCEL_REDUCE_MEAN, PATIENCE), count, 2.5));
    require(is_filled(accel_group_broadcast(group, own, 3, PATIENCE), count, 4));
    accel_tensor *all = accel_group_all_gather(group, own, PATIENCE);
    for (int i = 0; i < RANKS; i++)
        require(is_filled(accel_variant_at(all, (size_t)i), count, i + 1));
}

static void collectives(void)
{
    accel_group *group = world();
    check_collectives(group, 1);
    check_collectives(group, 300001);
    accel_group_close(group);

    MPI_Comm host;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &host);
    group = accel_mpi_group_open(context, host);
    MPI_Comm_free(&host);
    require(accel_group_host_count(group) == 1 && accel_group_rank(group) == 1 - rank / 2);
    accel_tensor *own = filled(ACCEL_INT32, 1, rank);
    require(is_filled(accel_group_all_reduce(group, own, ACCEL_REDUCE_MIN, PATIENCE), 1, rank % 2));
    accel_group_close(group);
}

/* An all-gather sends each host's values as one transfer. */
static void huge(void)
{
    const int64_t count = (INT64_C(1) << 29) + 5;
    accel_group *group = world();
    accel_tensor *own = filled(ACCEL_INT32, rank == 1 ? count : 1, rank);
    accel_tensor *all = accel_group_all_gather(group, own, PATIENCE);
    require(is_filled(accel_variant_at(all, 1), count, 1));
    require(is_filled(accel_variant_at(all, 3), 1, 3));
    accel_group_close(group);
}

static void publish(accel_variable *variable, int value)
{
    accel_tensor *items[] = {filled(ACCEL_FLOAT32, 50000, value), filled(ACCEL_INT64, 3, value)};
    accel_variable_assign(variable,
                          accel_variant_dict(context, 2, (const char *[]){"w", "b"}, items));
}

static void mirror(void)
{
    enum { ROOT = 2 };
    accel_variable *variable = accel_variable_open(context, "weights");
    accel_mpi_mirror *mirror = accel_mpi_mirror_open(context, MPI_COMM_WORLD, "weights", ROOT);
    uint64_t version;
    require(accel_mpi_mirror_update(mirror, &version, 1000000) == ACCEL_TIMED_OUT);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int round = 1; round <= 3; round++) {
        for (int value = 2 * round - 1; rank == ROOT && value <= 2 * round; value++)
            publish(variable, value);
        while (accel_mpi_mirror_update(mirror, &version, 100000) != ACCEL_OK)
            require(accel_last_status() == ACCEL_TIMED_OUT);
        accel_tensor *value = accel_variable_read(variable, NULL);
        require(version == 2 * (uint64_t)round);
        require(accel_variable_version(variable) == (rank % 2 ? (uint64_t)round : version));
        require(is_filled(accel_variant_get(value, "w"), 50000, 2 * round));
        require(is_filled(accel_variant_get(value, "b"), 3, 2 * round));
        MPI_Barrier(MPI_COMM_WORLD);
    }
    accel_scope_clear_error(ACCEL_TIMED_OUT);
    if (rank == ROOT) {
        accel_variable_clear(variable);
        accel_variable_assign(variable, filled(ACCEL_FLOAT64, 2, 9));
    }
    require(accel_mpi_mirror_update(mirror, NULL, PATIENCE) == ACCEL_OK);
    require(is_filled(accel_variable_read(variable, NULL), 2, 9));
    require(rank == ROOT || accel_mpi_mirror_update(mirror, NULL, PATIENCE) == ACCEL_CLOSED);
    accel_scope_clear_error(ACCEL_CLOSED);
    accel_mpi_mirror_close(mirror);
    MPI_Barrier(MPI_COMM_WORLD);
    accel_variable_clear(variable);
    accel_variable_close(variable);
}

/* The root, which leads the leaver's host, never gets a version. */
static void quiet_mirror(void)
{
    accel_mpi_mirror *mirror = accel_mpi_mirror_open(context, MPI_COMM_WORLD, "quiet", 0);
    require(accel_mpi_mirror_update(mirror, NULL, 300000000) == ACCEL_TIMED_OUT);
    accel_scope_clear_error(ACCEL_TIMED_OUT);
    MPI_Barrier(MPI_COMM_WORLD);
    require(rank == 2 || accel_mpi_mirror_update(mirror, NULL, ACCEL_FOREVER) == ACCEL_CLOSED);
    accel_scope_clear_error(ACCEL_CLOSED);
    accel_mpi_mirror_close(mirror);
}

static void errors(void)
{
    require(!accel_mpi_group_open(context, MPI_COMM_NULL));
    require(failed_with(ACCEL_INVALID_ARGUMENT, "the communicator is null"));
    require(!accel_mpi_group_open(rank == 1 ? NULL : context, MPI_COMM_WORLD));
    require(rank == 1 ? failed_with(ACCEL_INVALID_ARGUMENT, "context is NULL")
                      : failed_with(ACCEL_UNAVAILABLE, "rank 1 could not take part"));
    require(!accel_mpi_mirror_open(context, MPI_COMM_WORLD, "weights", RANKS));
    require(failed_with(ACCEL_INVALID_ARGUMENT, "the root is 4"));
    require(!accel_mpi_mirror_open(context, MPI_COMM_WORLD, "weights", rank == 3 ? -1 : 0));
    require(failed_with(ACCEL_INVALID_ARGUMENT, rank == 3 ? "the root is -1" : "rank 3 could not"));
    require(!accel_mpi_mirror_open(context, MPI_COMM_WORLD, "weights", rank % 2));
    require(failed_with(ACCEL_INVALID_ARGUMENT, "from rank 0, but rank 1 for"));
    accel_group *group = world();
    accel_tensor *own = filled(ACCEL_FLOAT32, 1 + rank % 2, 0);
    require(!accel_group_all_reduce(group, own, ACCEL_REDUCE_SUM, PATIENCE));
    require(failed_with(ACCEL_INVALID_ARGUMENT, "float32 [1], but rank 1 for"));
    accel_scope_clear_error(ACCEL_INVALID_ARGUMENT);
    check_collectives(group, 2);
    accel_group_close(group);
}

/* Whatever each group leaves unreceived must not disturb the next. */
static void departure(void)
{
    for (int leaver = 0; leaver < RANKS; leaver++) {
        accel_group *group = world();
        check_collectives(group, 1000);
        require(rank == leaver || accel_group_barrier(group, PATIENCE) == ACCEL_CLOSED);
        accel_scope_clear_error(ACCEL_CLOSED);
        accel_group_close(group);
    }
}

/* The even host gives up on a call that the odd one makes only afterwards. */
static void impatience(void)
{
    accel_group *group = world();
    accel_tensor *own = filled(ACCEL_FLOAT32, 300000, 1);
    if (rank % 2 == 0)
        require(!accel_group_all_reduce(group, own, ACCEL_REDUCE_SUM, 0));
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        require(accel_group_wait(group, NULL, 1000000) == ACCEL_TIMED_OUT);
    MPI_Barrier(MPI_COMM_WORLD);
    accel_scope_clear_error(ACCEL_TIMED_OUT);
    if (rank % 2 == 0)
        accel_group_close(group);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank % 2 == 0)
        return;
    require(!accel_group_all_reduce(group, own, ACCEL_REDUCE_SUM, PATIENCE));
    require(accel_scope_clear_error(ACCEL_CLOSED));
    accel_group_close(group);
}

/* MPI cannot be finalized without the dead. */
static void death(void)
{
    accel_group *group = world();
    if (rank == 3)
        raise(SIGKILL);
    require(accel_group_barrier(group, PATIENCE) == ACCEL_PEER_DIED);
    printf("%s\n", accel_last_error());
    fflush(stdout);
    accel_group_close(group);
    _exit(0);
}

static void run_scenario(const char *name)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {{"collectives", collectives}, {"huge", huge},
                     {"mirror", mirror},           {"errors", errors},
                     {"departure", departure},     {"death", death},
                     {"impatience", impatience},   {"quiet_mirror", quiet_mirror}};
    size_t i = 0;
    while (strcmp(scenarios[i].name, name) != 0)
        require(++i < sizeof scenarios / sizeof *scenarios);
    accel_scope *scope = accel_scope_begin();
    scenarios[i].run();
    require(accel_scope_end(scope) == ACCEL_OK);
    MPI_Barrier(MPI_COMM_WORLD);
    accel_domain_stats stats = {.size = sizeof stats};
    require(accel_context_stats(context, &stats) == ACCEL_OK && stats.tensors == 0);
    require(stats.members == 2);
    MPI_Barrier(MPI_COMM_WORLD);
}

/* Noisy images, in which the bright pixel is the class. */
static void write_data(const char *folder)
{
    enum { IMAGES = 640, SIDE = 8, CLASSES = 10 };
    require(chdir(folder) == 0);
    FILE *images = fopen("train-images-idx3-ubyte", "w");
    FILE *labels = fopen("train-labels-idx1-ubyte", "w");
    require(images && labels);
    const uint32_t of_images[] = {htonl(0x803), htonl(IMAGES), htonl(SIDE), htonl(SIDE)};
    const uint32_t of_labels[] = {htonl(0x801), htonl(IMAGES)};
    require(fwrite(of_images, sizeof of_images, 1, images) == 1);
    require(fwrite(of_labels, sizeof of_labels, 1, labels) == 1);
    uint32_t noise = 1;
    for (int i = 0; i < IMAGES; i++) {
        fputc(i % CLASSES, labels);
        for (int pixel = 0; pixel < SIDE * SIDE; pixel++) {
            noise = noise * 1664525 + 1013904223;
            fputc(pixel == i % CLASSES ? 255 : (int)(noise >> 25), images);
        }
    }
    require(fclose(images) == 0 && fclose(labels) == 0);
}

static bool are_close(const char *first_path, const char *second_path, double tolerance)
{
    accel_scope *scope = accel_scope_begin();
    accel_tensor *first = accel_safetensors_load(cpu, first_path);
    accel_tensor *second = accel_safetensors_load(cpu, second_path);
    bool close = accel_variant_count(first) > 0;
    for (size_t i = 0; i < accel_variant_count(first); i++) {
        const char *key = accel_variant_key(first, i);
        accel_tensor *gaps = accel_sub(accel_variant_at(first, i), accel_variant_get(second, key));
        float gap = NAN;
        accel_tensor_to_data(accel_max(accel_abs(gaps), ACCEL_ALL_AXES, NULL, false), &gap,
                             sizeof gap);
        printf("%s differs by at most %g\n", key, gap);
        close &= gap <= tolerance;
    }
    require(accel_scope_end(scope) == ACCEL_OK);
    return close;
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "--write-data") == 0) {
        write_data(argv[2]);
        return 0;
    }
    require((context = accel_context_open("ranks", NULL)));
    cpu = accel_device_at(context, 0);
    if (argc == 5 && strcmp(argv[1], "--compare") == 0)
        return !are_close(argv[2], argv[3], strtod(argv[4], NULL));

    require(!accel_mpi_group_open(context, MPI_COMM_WORLD));
    require(failed_with(ACCEL_FAILED_PRECONDITION, "has not been initialized"));
    require(accel_mpi_initialize() == ACCEL_OK);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 1; i < argc; i++)
        run_scenario(argv[i]);
    accel_context_close(context);
    accel_mpi_finalize();
    return 0;
}
