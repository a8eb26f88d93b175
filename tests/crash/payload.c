#include "tests/crash/payload.h"

#include <stdatomic.h>

enum { POSITION_BITS = 24, COUNTER_WORDS = 4, KIND_MASK = 3, LEDGER_ENTRIES = 1 << 24 };

#define FIRST_OTHER_ID (UINT64_C(1) << 39)

/* Entries are reused in turn, long after any queue has let go of their tensors. Each access is
 * seq_cst: the store in ledger_enter() pairs with ledger_claim() in another process. */
static struct ledger {
    _Atomic uint64_t last_ticket;
    _Atomic uint64_t overwritten[KIND_MASK + 1]; /* unclaimed entries, by kind */
    _Atomic uint64_t entries[LEDGER_ENTRIES];    /* a digest above a kind, or 0 */
} * ledger;

static void write_words(uint64_t *data, uint64_t id, int64_t words)
{
    require(data);
    for (int64_t i = 0; i < words; i++)
        data[i] = (id << POSITION_BITS) + (uint64_t)i;
}

void payload_fill(accel_tensor *vector, uint64_t id)
{
    int64_t words = accel_tensor_elements(vector);
    uint64_t *data =
        on_gpu ? calloc((size_t)words, sizeof *data) : accel_tensor_mutable_data(vector);
    write_words(data, id, words);
    if (on_gpu) {
        set_elements(vector, data, (size_t)words * sizeof *data);
        free(data);
    }
    require(accel_tensor_is_contiguous(vector));
}

accel_tensor *payload_new(uint64_t id, int64_t words)
{
    accel_tensor *vector = accel_tensor_new(cpu, ACCEL_UINT64, 1, &words);
    write_words(accel_tensor_mutable_data(vector), id, words);
    if (!on_gpu)
        return vector;
    accel_tensor *uploaded = accel_tensor_copy(vector, test_device());
    require(uploaded);
    accel_tensor_release(vector);
    return uploaded;
}

/* With a GPU's words in a row, and the host's at their own stride. */
static const uint64_t *words_of(const accel_tensor *vector)
{
    return on_gpu ? elements_of(vector) : accel_tensor_data(vector);
}

accel_tensor *payload_view(accel_tensor *vector, int64_t first, int64_t stride)
{
    int64_t own_stride = accel_tensor_strides(vector)[0];
    int64_t words = (accel_tensor_elements(vector) - first + stride - 1) / stride;
    stride *= own_stride;
    accel_tensor *view = accel_tensor_view(vector, 1, &words, &stride, first * own_stride);
    require(view);
    return view;
}

static uint64_t mix(uint64_t digest, uint64_t word)
{
    uint64_t state = digest ^ word;
    return random_next(&state);
}

static uint64_t vector_digest(const accel_tensor *vector)
{
    require(accel_tensor_dtype(vector) == ACCEL_UINT64 && accel_tensor_ndim(vector) == 1);
    const uint64_t *data = words_of(vector);
    int64_t words = accel_tensor_elements(vector);
    int64_t stride = accel_tensor_strides(vector)[0];
    require(data && data[0] >> POSITION_BITS != 0);
    uint64_t wrong_bits = 0;
    int64_t step = on_gpu ? 1 : stride;
    for (int64_t i = 0; i < words; i++)
        wrong_bits |= data[i * step] ^ (data[0] + (uint64_t)(i * stride));
    require(wrong_bits == 0);
    return mix(mix(0, data[0]), (uint64_t)words);
}

static accel_tensor *item_at(const accel_tensor *variant, size_t index)
{
    accel_tensor *item = accel_variant_at(variant, index);
    require(item);
    return item;
}

uint64_t payload_digest(accel_tensor *tensor)
{
    if (accel_tensor_dtype(tensor) != ACCEL_VARIANT)
        return vector_digest(tensor);
    uint64_t digest = accel_variant_count(tensor);
    for (size_t i = 0; i < accel_variant_count(tensor); i++) {
        accel_tensor *item = item_at(tensor, i);
        digest = mix(digest, payload_digest(item));
        accel_tensor_release(item);
        for (const char *key = accel_variant_is_dict(tensor) ? accel_variant_key(tensor, i) : "";
             *key; key++)
            digest = mix(digest, (uint64_t)*key);
    }
    return digest;
}

struct holding holding_of(accel_tensor *tensor)
{
    require(tensor);
    return (struct holding){tensor, payload_digest(tensor)};
}

void holding_release(struct holding *holding)
{
    require(!holding->tensor || payload_digest(holding->tensor) == holding->digest);
    accel_tensor_release(holding->tensor);
    holding->tensor = NULL;
}

accel_tensor *counter_of(int64_t number)
{
    const int64_t words[COUNTER_WORDS] = {number, number, number, number};
    accel_tensor *tensor = accel_tensor_from_data(cpu, ACCEL_INT64, SHAPE(COUNTER_WORDS), words);
    require(tensor);
    return tensor;
}

void counter_start(accel_variable *counter)
{
    accel_tensor *zeros = counter_of(0);
    require(accel_variable_assign(counter, zeros) == ACCEL_OK);
    accel_tensor_release(zeros);
}

void counter_add(accel_variable *counter)
{
    accel_tensor *ones = counter_of(1);
    require(accel_variable_assign_add(counter, ones) == ACCEL_OK);
    accel_tensor_release(ones);
}

void counter_check(accel_variable *counter)
{
    uint64_t version;
    accel_tensor *sum = accel_variable_read(counter, &version);
    require(sum && accel_tensor_elements(sum) == COUNTER_WORDS);
    const uint64_t *words = accel_tensor_data(sum);
    for (size_t i = 0; i < COUNTER_WORDS; i++)
        require(words[i] == version - 1);
    accel_tensor_release(sum);
}

void ledger_create(void)
{
    ledger = shared_bytes(sizeof *ledger);
}

uint64_t ledger_ticket(void)
{
    uint64_t ticket = atomic_fetch_add(&ledger->last_ticket, 1) + 1;
    uint64_t old = atomic_exchange(&ledger->entries[ticket % LEDGER_ENTRIES], 0);
    if (old)
        atomic_fetch_add(&ledger->overwritten[old & KIND_MASK], 1);
    return ticket;
}

uint64_t ledger_other_id(uint64_t random)
{
    return FIRST_OTHER_ID + random % FIRST_OTHER_ID;
}

static _Atomic uint64_t *entry_of(accel_tensor *tensor)
{
    if (accel_tensor_dtype(tensor) != ACCEL_VARIANT) {
        uint64_t ticket = *words_of(tensor) >> POSITION_BITS;
        require(ticket <= ledger_last_ticket());
        return &ledger->entries[ticket % LEDGER_ENTRIES];
    }
    accel_tensor *first = item_at(tensor, 0);
    _Atomic uint64_t *entry = entry_of(first);
    accel_tensor_release(first);
    return entry;
}

static uint64_t entry_for(accel_tensor *tensor, enum parcel kind)
{
    return (payload_digest(tensor) & ~(uint64_t)KIND_MASK) | kind;
}

void ledger_enter(accel_tensor *tensor, enum parcel kind)
{
    atomic_store(entry_of(tensor), entry_for(tensor, kind));
}

void ledger_claim(accel_tensor *tensor, enum parcel kind)
{
    require(tensor);
    _Atomic uint64_t *entry = entry_of(tensor);
    uint64_t entered = kind == PARCEL_VALUE ? atomic_load(entry) : atomic_exchange(entry, 0);
    bool is_duplicate = entered == 0;
    require(!is_duplicate);
    require(entered == entry_for(tensor, kind));
}

uint64_t ledger_last_ticket(void)
{
    return atomic_load(&ledger->last_ticket);
}

uint64_t ledger_unclaimed(uint64_t since, enum parcel kind)
{
    uint64_t last = ledger_last_ticket();
    uint64_t count = 0;
    if (last - since > LEDGER_ENTRIES) {
        since = last - LEDGER_ENTRIES;
        count = atomic_load(&ledger->overwritten[kind]);
    }
    for (uint64_t ticket = since + 1; ticket <= last; ticket++)
        count += (atomic_load(&ledger->entries[ticket % LEDGER_ENTRIES]) & KIND_MASK) == kind;
    return count;
}
