#include "tests/crash/stale_reader.h"

#include "tests/crash/marks.h"
#include "tests/crash/oversight.h"
#include "tests/crash/tracer.h"

enum { MOST_STEPS = 1024, FILLERS = 1 << 16 }; /* their records take up two huge pages */

static accel_variable *variable;

static void read_twice(void *unused)
{
    (void)unused;
    accel_tensor_release(accel_variable_read(variable, NULL));
    require(mark_begin(MARK_OPERATION));
    accel_tensor *value = accel_variable_read(variable, NULL);
    mark_end();
    require(value);
}

static accel_tensor *list_of(accel_tensor *item)
{
    accel_tensor *list = accel_variant_list(context, 1, &item);
    require(list);
    accel_tensor_release(item);
    return list;
}

static void assign_list(void)
{
    accel_tensor *list = list_of(number(cpu, 0));
    require(accel_variable_assign(variable, list) == ACCEL_OK);
    accel_tensor_release(list);
}

static void start_reader(struct tracee *reader, size_t steps)
{
    mark_arm(MARK_OPERATION);
    child_start(read_twice, NULL);
    tracee_catch(reader);
    tracee_advance(reader, steps);
}

static void finish_reader(struct tracee *reader)
{
    tracee_release(reader);
    child_join(reader->pid);
    await(domain_usage().members == 1);
}

/* The number of instructions after which a reader keeps the old value alive. */
static size_t steps_until_counted(uint64_t baseline)
{
    size_t too_few = 0, enough = MOST_STEPS;
    while (too_few + 1 < enough) {
        size_t steps = (too_few + enough) / 2;
        struct tracee reader;
        start_reader(&reader, steps);
        assign_list();
        *(domain_usage().tensors > baseline ? &enough : &too_few) = steps;
        finish_reader(&reader);
    }
    return enough;
}

void stale_reader_run(void *unused)
{
    (void)unused;
    static accel_tensor *fillers[FILLERS];
    marks_open();
    join_domain();
    variable = accel_variable_open(context, "value");
    assign_list();
    const uint64_t baseline = domain_usage().tensors;

    struct tracee reader;
    start_reader(&reader, steps_until_counted(baseline) - 1);
    for (size_t i = 0; i < FILLERS; i++)
        fillers[i] = number(cpu, 0);
    accel_tensor *far = number(cpu, 0);
    assign_list();
    accel_tensor *successor = list_of(far); /* in the record that has just been freed */
    tracee_advance(&reader, 1);
    accel_tensor_release(successor);
    for (size_t i = 0; i < FILLERS; i++)
        accel_tensor_release(fillers[i]);
    require(domain_usage().tensors == baseline + 2); /* the reader alone holds the successor */

    finish_reader(&reader);
    require(domain_usage().tensors == baseline);
    require(domain_check_counts() == 0);
}
