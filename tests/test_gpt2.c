/* examples/gpt2 on a tiny, seeded model: its functions, and then its program. */
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "examples/gpt2/gpt2.h"
#include "tests/support/devices.h"
#include "tests/support/files.h"

enum { VOCABULARY = 50, POSITIONS = 16, REPLY = 6 };
static const struct gpt2_sizes sizes = {
    .vocabulary = VOCABULARY, .positions = POSITIONS, .width = 24, .layers = 2, .heads = 3};

#define TEXT_LINE "3 1 4 1 5 9 2 6"
static const int64_t text[] = {3, 1, 4, 1, 5, 9, 2, 6};

static accel_tensor *tokens_of(const int64_t *ids, int64_t count)
{
    return accel_tensor_from_data(cpu, ACCEL_INT64, 1, &count, ids);
}

/* An untrained model only repeats its last token. With larger matrices, every token counts. */
static accel_tensor *lively_weights(uint64_t seed)
{
    accel_tensor *weights = gpt2_random_weights(cpu, &sizes, seed);
    for (size_t i = 0; i < accel_variant_count(weights); i++) {
        accel_tensor *weight = accel_variant_at(weights, i);
        if (accel_tensor_ndim(weight) == 2)
            assert_ok(accel_variant_set_at(
                weights, i, accel_mul(weight, accel_scalar(cpu, ACCEL_FLOAT32, 20))));
    }
    return weights;
}

static float largest_difference(accel_tensor *a, accel_tensor *b)
{
    const float *largest =
        accel_tensor_data(accel_max(accel_abs(accel_sub(a, b)), ACCEL_ALL_AXES, NULL, false));
    ck_assert_msg(largest, "%s", accel_last_error());
    return *largest;
}

/* The reply to `text`, found without a cache, as the program would print it. */
static const char *expected_reply(accel_tensor *weights)
{
    static char line[256];
    int64_t ids[POSITIONS], length = sizeof text / sizeof *text;
    struct gpt2 model;
    ck_assert(gpt2_bind(&model, weights, sizes.heads));
    memcpy(ids, text, sizeof text);
    char *end = line;
    for (int i = 0; i < REPLY; i++, length++) {
        ids[length] = number_in(gpt2_next_token(&model, tokens_of(ids, length), NULL));
        end += sprintf(end, "%s%" PRId64, i ? " " : "", ids[length]);
    }
    return line;
}

START_TEST(cached_logits_equal_uncached_and_the_cache_is_never_copied)
{
    static const int64_t cuts[] = {0, 3, 4, 5, 8};
    struct gpt2 model;
    struct gpt2_cache cache;
    ck_assert(gpt2_bind(&model, lively_weights(1), sizes.heads));
    accel_tensor *whole = gpt2_logits(&model, tokens_of(text, 8), NULL);
    gpt2_cache_open(&cache, &model, 8);
    for (int i = 0; i < 4; i++) {
        accel_tensor *part =
            gpt2_logits(&model, tokens_of(text + cuts[i], cuts[i + 1] - cuts[i]), &cache);
        ck_assert_float_lt(largest_difference(part, accel_slice(whole, 0, cuts[i], cuts[i + 1], 1)),
                           1e-4F);
    }
    ck_assert_float_gt(largest_difference(gpt2_logits(&model, tokens_of(text + 7, 1), NULL),
                                          accel_slice(whole, 0, 7, 8, 1)),
                       0.1F);
    accel_write_counters counters = {.size = sizeof counters};
    assert_ok(accel_variable_counters(cache.layers[1].values, &counters));
    ck_assert_uint_eq(counters.reused, 4);
    ck_assert_uint_eq(counters.allocated, 0);
    ck_assert_ptr_null(gpt2_next_token(&model, tokens_of(text, 1), &cache));
    ck_assert_int_eq(cache.length, 8);
    gpt2_cache_close(&cache);
}
END_TEST

/* The program, on the variable "weights", with its stderr joined to its stdout. */
struct worker {
    pid_t pid;
    FILE *requests, *replies;
};

static struct worker worker_start_with(const char *command, const char *option, const char *another)
{
    int in[2], out[2];
    const char *program = build_path("examples/gpt2");
    ck_assert(pipe2(in, O_CLOEXEC) == 0 && pipe2(out, O_CLOEXEC) == 0);
    struct worker worker = {.pid = fork()};
    if (worker.pid == 0) {
        require(dup2(in[0], 0) == 0 && dup2(out[1], 1) == 1 && dup2(out[1], 2) == 2);
        execl(program, "gpt2", command, TEST_DOMAIN, "weights", "--heads=3", "--vocabulary=50",
              "--positions=16", "--width=24", "--layers=2", option, another, NULL);
        _exit(127);
    }
    close(in[0]);
    close(out[1]);
    worker.requests = fdopen(in[1], "w");
    worker.replies = fdopen(out[0], "r");
    return worker;
}

static struct worker worker_start(const char *command, const char *option)
{
    return worker_start_with(command, option, NULL);
}

static const char *next_line(struct worker *worker)
{
    static char line[1024];
    ck_assert_ptr_nonnull(fgets(line, sizeof line, worker->replies));
    line[strcspn(line, "\n")] = '\0';
    return line;
}

static const char *ask(struct worker *worker, const char *request)
{
    ck_assert(fprintf(worker->requests, "%s\n", request) > 0 && fflush(worker->requests) == 0);
    return next_line(worker);
}

static void assert_complains(struct worker *worker, const char *request, const char *words)
{
    const char *complaint = ask(worker, request);
    ck_assert_msg(strstr(complaint, words), "expected \"%s\", got: %s", words, complaint);
    ck_assert_str_eq(next_line(worker), "");
}

static void worker_end(struct worker *worker, int expected_status)
{
    int status;
    fclose(worker->requests);
    ck_assert_int_eq(fgetc(worker->replies), EOF);
    fclose(worker->replies);
    ck_assert_int_eq(waitpid(worker->pid, &status, 0), worker->pid);
    ck_assert(WIFEXITED(status) && WEXITSTATUS(status) == expected_status);
}

static void publish(accel_tensor *weights)
{
    accel_variable *variable = accel_variable_open(context, "weights");
    assert_ok(accel_variable_clear(variable));
    if (weights)
        assert_ok(accel_variable_assign(variable, weights));
    accel_variable_close(variable);
}

START_TEST(workers_take_up_new_weights_and_keep_no_old_ones)
{
    struct worker workers[] = {worker_start("generate", "--tokens=6"),
                               worker_start("generate", "--tokens=6")};
    char previous[256] = "";
    for (uint64_t seed = 1; seed <= 2; seed++) {
        accel_scope *scope = accel_scope_begin();
        accel_tensor *weights = lively_weights(seed);
        const char *expected = expected_reply(weights);
        publish(weights);
        assert_ok(accel_scope_end(scope));
        ck_assert_str_ne(expected, previous);
        ck_assert_str_eq(ask(&workers[0], TEXT_LINE), expected);
        ck_assert_str_eq(ask(&workers[1], "\xef\xbb\xbf[3, 1, 4, 1,\t5, 9, 2, 6]\r"), expected);
        snprintf(previous, sizeof previous, "%s", expected);
    }
    ck_assert_str_eq(ask(&workers[0], " \r" TEXT_LINE), "");
    ck_assert_str_eq(next_line(&workers[0]), previous);
    publish(NULL);
    assert_eventually(stats_of(context).tensors == 0);
    worker_end(&workers[0], 0);
    worker_end(&workers[1], 0);
}
END_TEST

START_TEST(training_lowers_the_loss_and_a_worker_sees_it)
{
    struct worker init = worker_start("init", "--seed=7");
    worker_end(&init, 0);
    struct worker trainer = worker_start("train", "--rate=0.01");
    struct worker worker = worker_start("generate", "--tokens=5");
    ck_assert_str_ne(ask(&worker, "3 1 4"), "1 5 9 2 6");
    double loss = strtod(ask(&trainer, TEXT_LINE), NULL);
    ck_assert_double_eq_tol(loss, log(VOCABULARY), 0.2);
    for (int step = 0; step < 50; step++)
        loss = strtod(ask(&trainer, TEXT_LINE), NULL);
    ck_assert(loss > 0 && loss < 0.1);
    ck_assert_str_eq(ask(&worker, "3 1 4"), "1 5 9 2 6");
    assert_complains(&trainer, "3", "needs at least 2");
    worker_end(&trainer, 1);
    worker_end(&worker, 0);
    publish(NULL);
}
END_TEST

START_TEST(bad_request_is_explained_and_the_next_is_served)
{
    accel_tensor *weights = lively_weights(1);
    publish(weights);
    struct worker worker = worker_start("generate", "--tokens=6");
    assert_complains(&worker, "1 50", "token 2 of the line is no id from 0 to 49");
    assert_complains(&worker, "-1", "token 1");
    assert_complains(&worker, "1 2 3.5", "token 3");
    assert_complains(&worker, "Hello", "token 1");
    assert_complains(&worker, "18446744073709551617", "token 1");
    assert_complains(&worker, "[]", "has 0 tokens");
    assert_complains(&worker, "1 2 3 4 5 6 7 8 9 10 11", "16 positions leave room for 10");
    ck_assert_ptr_null(strstr(ask(&worker, "1 2 3 4 5 6 7 8 9 10"), "gpt2"));
    ck_assert_str_eq(ask(&worker, TEXT_LINE), expected_reply(weights));
    worker_end(&worker, 1);
    publish(NULL);
}
END_TEST

static accel_tensor *changed(accel_tensor *weights, const char *name, accel_tensor *item)
{
    weights = accel_tensor_share(weights);
    assert_ok(accel_variant_set(weights, name, item));
    return weights;
}

START_TEST(unfit_weights_are_explained)
{
    accel_tensor *weights = lively_weights(1);
    const struct {
        accel_tensor *weights;
        const char *words;
    } cases[] = {
        {NULL, "\"weights\""},
        {number(cpu, 1), "no dict"},
        {dict_of("other", number(cpu, 1)), "the weights lack wte.weight"},
        {changed(weights, "wpe.weight", number(cpu, 1)), "wpe.weight should be a matrix"},
        {changed(weights, "h.2.ln_2.bias", number(cpu, 1)), "lack h.2.ln_1.weight"},
        {changed(weights, "h.128.ln_2.bias", number(cpu, 1)), "limit of 128 layers"},
        {changed(weights, "wte.weight", accel_tensor_zeros(cpu, ACCEL_FLOAT32, SHAPE(50, 25))),
         "number of heads"},
        {changed(weights, "h.1.mlp.c_fc.weight",
                 accel_tensor_zeros(cpu, ACCEL_FLOAT32, SHAPE(96, 24))),
         "h.1.mlp.c_fc.weight is float32 [96, 24], but should be float32 [24, 96]"},
        {changed(weights, "ln_f.bias", accel_tensor_zeros(cpu, ACCEL_FLOAT16, SHAPE(24))),
         "ln_f.bias is float16 [24]"},
    };
    struct worker worker = worker_start("generate", "--tokens=6");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        publish(cases[i].weights);
        assert_complains(&worker, TEXT_LINE, cases[i].words);
    }
    worker_end(&worker, 1);
    publish(NULL);
}
END_TEST

START_TEST(names_as_transformers_saves_them_are_found)
{
    accel_tensor *weights = lively_weights(1);
    accel_tensor *head = accel_neg(accel_variant_get(weights, "wte.weight"));
    accel_tensor *renamed = dict_of("lm_head.weight", head);
    for (size_t i = 0; i < accel_variant_count(weights); i++) {
        char name[128];
        snprintf(name, sizeof name, "transformer.%s", accel_variant_key(weights, i));
        assert_ok(accel_variant_set(renamed, name, accel_variant_at(weights, i)));
    }
    struct gpt2 tied, untied;
    ck_assert(gpt2_bind(&tied, weights, sizes.heads) && gpt2_bind(&untied, renamed, sizes.heads));
    accel_tensor *tokens = tokens_of(text, 8);
    ck_assert_float_lt(largest_difference(gpt2_logits(&untied, tokens, NULL),
                                          accel_neg(gpt2_logits(&tied, tokens, NULL))),
                       1e-5F);
}
END_TEST

START_TEST(a_gpu_gives_the_hosts_tokens_and_keeps_the_weights)
{
    accel_scope *scope = accel_scope_begin();
    accel_tensor *weights = lively_weights(1);
    const char *expected = expected_reply(weights);
    publish(weights);
    assert_ok(accel_scope_end(scope));
    /* The second is not told of the GPU, and finds the weights there after the first has ended. */
    for (int i = 0; i < 2; i++) {
        struct worker worker =
            worker_start_with("generate", "--tokens=6", i == 0 ? "--device=GPU:0" : NULL);
        ck_assert_str_eq(ask(&worker, TEXT_LINE), expected);
        worker_end(&worker, 0);
        ck_assert_uint_gt(stats_of(context).gpu_bytes_used, 0);
    }
    publish(NULL);
}
END_TEST

START_TEST(training_on_a_gpu_gives_the_hosts_losses)
{
    const char *const devices[] = {"--seed=7", "--device=GPU:0"};
    double losses[2][3];
    for (int i = 0; i < 2; i++) {
        struct worker init = worker_start_with("init", "--seed=7", devices[i]);
        worker_end(&init, 0);
        struct worker trainer = worker_start_with("train", "--rate=0.01", devices[i]);
        for (int step = 0; step < 3; step++)
            losses[i][step] = strtod(ask(&trainer, TEXT_LINE), NULL);
        worker_end(&trainer, 0);
        publish(NULL);
    }
    ck_assert_double_lt(losses[1][2], losses[1][0] - 0.1);
    for (int step = 0; step < 3; step++)
        ck_assert_double_eq_tol(losses[1][step], losses[0][step], 0.01);
}
END_TEST

const bool suite_runs_on_gpu = true;

Suite *test_suite(void)
{
    Suite *suite = suite_create("gpt2");
    if (on_gpu) {
        TCase *tests = test_case_in_folder(suite, "gpu");
        tcase_add_test(tests, a_gpu_gives_the_hosts_tokens_and_keeps_the_weights);
        tcase_add_test(tests, training_on_a_gpu_gives_the_hosts_losses);
        return suite;
    }
    TCase *tests = test_case_in_folder(suite, "model");
    tcase_add_test(tests, cached_logits_equal_uncached_and_the_cache_is_never_copied);
    tcase_add_test(tests, names_as_transformers_saves_them_are_found);

    tests = test_case_in_folder(suite, "program");
    tcase_add_test(tests, workers_take_up_new_weights_and_keep_no_old_ones);
    tcase_add_test(tests, training_lowers_the_loss_and_a_worker_sees_it);
    tcase_add_test(tests, bad_request_is_explained_and_the_next_is_served);
    tcase_add_test(tests, unfit_weights_are_explained);
    return suite;
}
