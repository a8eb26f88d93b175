/* A domain's shared memory: one sparse, sealed memfd that holds the tables below at fixed offsets,
 * and then the heap. docs/architecture.md explains the protocol that runs on it.
 *
 * Any change to a size, an offset or a meaning here needs a new ACCEL_SHM_VERSION. */
#ifndef ACCEL_UAPI_LAYOUT_H
#define ACCEL_UAPI_LAYOUT_H

#include <assert.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdint.h>

#define ACCEL_SHM_MAGIC UINT64_C(0x6d68736c65636361) /* "accelshm" */
#define ACCEL_SHM_VERSION 1

static_assert(ATOMIC_INT_LOCK_FREE == 2 && ATOMIC_LLONG_LOCK_FREE == 2,
              "atomics that need a lock cannot work between processes");

enum {
    ACCEL_SHM_RECORD_BITS = 24,
    ACCEL_SHM_MAX_RECORDS = 1 << ACCEL_SHM_RECORD_BITS,
    ACCEL_SHM_SLAB_RECORDS = 64,
    ACCEL_SHM_SHELF_SLABS = 64,
    ACCEL_SHM_MAX_SLABS = ACCEL_SHM_MAX_RECORDS / ACCEL_SHM_SLAB_RECORDS,
    ACCEL_SHM_MAX_SHELVES = ACCEL_SHM_MAX_SLABS / ACCEL_SHM_SHELF_SLABS,
    ACCEL_SHM_MAX_SEGMENTS = 1 << 18,
    ACCEL_SHM_MAX_MEMBERS = 1 << 14, /* member 0 is the daemon */
    ACCEL_SHM_MAX_PAGES = 1 << 16,
    ACCEL_SHM_MAX_NAMES = 1 << 17,
    ACCEL_SHM_MAX_ENDPOINTS = 1 << 20,
    ACCEL_SHM_MAX_PORTS = 1 << 16, /* port 0 is never used; see uapi/calls.h */
    ACCEL_SHM_PORT_BYTES = 2048,
    ACCEL_SHM_MAX_TIMELINES = 1 << 16, /* timeline 0 is never used */
    ACCEL_SHM_MAX_EXPORTS = 1 << 18,
    ACCEL_SHM_MAX_NODES = 1 << 10,
    ACCEL_SHM_MAX_GPUS = 1 << 7,
    ACCEL_SHM_MAX_WINDOWS = 1 << 12,
    ACCEL_SHM_NAME_BYTES = 256,
    ACCEL_SHM_JOB_BYTES = 64,
    ACCEL_SHM_INTENT_LEVELS = 64,
    ACCEL_SHM_RECORD_DIMS = 8,
    ACCEL_SHM_MAX_RANK = 16,
    ACCEL_SHM_BLOCK_ALIGNMENT = 64,
    ACCEL_SHM_HUGE_PAGE = 2 << 20,
};

/* The file's parts, in order. Each starts on a huge page, and is in use from its start up to its
 * extent. */
enum accel_shm_table {
    ACCEL_SHM_HEADER,
    ACCEL_SHM_SHELVES,
    ACCEL_SHM_SLABS,
    ACCEL_SHM_RECORDS,
    ACCEL_SHM_ORIGINS, /* a word for each record; see ACCEL_SHM_SUPERSEDED */
    ACCEL_SHM_SEGMENTS,
    ACCEL_SHM_MEMBERS,
    ACCEL_SHM_PAGE_OWNERS,
    ACCEL_SHM_PAGES,
    ACCEL_SHM_NAMES,
    ACCEL_SHM_ENDPOINTS,
    ACCEL_SHM_PORTS,
    ACCEL_SHM_TIMELINES,
    ACCEL_SHM_EXPORTS, /* a cell for each dma-buf; only the daemon writes them */
    ACCEL_SHM_HEAP,
    ACCEL_SHM_TABLES
};

/* Each GPU segment starts a window of offsets far above the heap. No page backs those, and adding
 * one to the heap's address gives an address that faults. */
#define ACCEL_SHM_WINDOWS_OFFSET (UINT64_C(1) << 54)
#define ACCEL_SHM_WINDOW_BYTES (UINT64_C(1) << 40)

/* A cell is one reference: the index of a record, or 0. */
typedef _Atomic uint32_t accel_shm_cell;

/* A slot is a cell with a 40-bit counter above it: a ring's lap, or a variable's version. */
typedef _Atomic uint64_t accel_shm_slot;
#define ACCEL_SHM_SLOT_STEP ((uint64_t)ACCEL_SHM_MAX_RECORDS)

/* The records that one thread is changing, outermost last; 0 where there is none. */
struct accel_shm_intents {
    _Atomic uint32_t level[ACCEL_SHM_INTENT_LEVELS];
};

struct accel_shm_uuid {
    uint8_t bytes[16];
};

/* Only the daemon writes the header, though anyone may count up `recalls`. Member N is alive while
 * byte N of the file is locked. */
struct accel_shm_header {
    uint64_t magic;
    uint32_t version;
    _Atomic uint32_t stopped; /* the domain has ended for good */
    uint64_t id;              /* random */
    uint64_t heap_bytes;
    uint64_t quota_bytes;    /* 0 for none */
    _Atomic uint32_t growth; /* counts changes to the extents */
    _Atomic uint32_t shelf_count;
    _Atomic uint64_t extent[ACCEL_SHM_TABLES]; /* in bytes; they never shrink */
    struct accel_shm_intents daemon_intents;
    _Atomic uint32_t recalls;   /* a futex, which counts up after a segment is recalled */
    _Atomic uint32_t gpu_count; /* stored after the entry that it adds */
    struct accel_shm_uuid gpus[ACCEL_SHM_MAX_GPUS];
};

/* A pool says where memory is and how it was asked for. A bucket is a pool, what its blocks hold,
 * and their size class. */
enum {
    ACCEL_SHM_POOL_NODE_MASK = ACCEL_SHM_MAX_NODES - 1,
    ACCEL_SHM_POOL_GPU = ACCEL_SHM_MAX_NODES, /* with the GPU's number in the header, and no more */
    ACCEL_SHM_POOL_BARRED = 1 << 14,      /* has no blocks, since the member may not use the node */
    ACCEL_SHM_POOL_INTERLEAVED = 1 << 15, /* on all nodes in turn, whichever it names */
    ACCEL_SHM_POOL_HOST = 1 << 16,        /* tensors' elements, on that NUMA node */
    ACCEL_SHM_POOL_CONTROL = 2 << 16,     /* rings, and blocks that describe tensors */
    ACCEL_SHM_POOL_KIND_MASK = 3 << 16,
    ACCEL_SHM_POOL_STRICT = 1 << 18,
    ACCEL_SHM_POOL_MUST_LOCK = 1 << 19,
    ACCEL_SHM_POOL_NEVER_LOCK = 1 << 20,
    ACCEL_SHM_CONTROL_POOL = ACCEL_SHM_POOL_CONTROL | ACCEL_SHM_POOL_NEVER_LOCK, /* the only one */
    ACCEL_SHM_POOL_MASK = (1 << 22) - 1,
    ACCEL_SHM_BUCKET_CLOSED = 1 << 22, /* in a slab whose blocks must not be used again */
    ACCEL_SHM_BUCKET_CELLS = 1 << 23,  /* every word of every block is a cell */
    ACCEL_SHM_BUCKET_CLASS_SHIFT = 24,
};

enum {
    ACCEL_SHM_SEGMENT_BOUND = 1,
    ACCEL_SHM_SEGMENT_LOCKED = 2,
    ACCEL_SHM_SEGMENT_HUGE = 4,
    ACCEL_SHM_SEGMENT_PINNED = 16, /* by the kernel module, in place of mlock; LOCKED is set too */
    ACCEL_SHM_SEGMENT_INTERLEAVED = 32,
    ACCEL_SHM_SEGMENT_GRANTS = 7 | ACCEL_SHM_SEGMENT_PINNED | ACCEL_SHM_SEGMENT_INTERLEAVED,
    ACCEL_SHM_SEGMENT_CONDEMNED = 1 << 8, /* its slabs are closed, and it gets no more */
    ACCEL_SHM_SEGMENT_RECALLED = 1 << 9,  /* it is empty, and goes once nobody is attached */
};

/* A range of the heap whose pages exist, or of a window. Only the daemon writes it. To split one,
 * it adds the upper part and then shortens the lower, so two may overlap meanwhile.
 *
 * A member that has given a segment to its CUDA driver is attached to it: it has a read lock on the
 * segment's range of the file. The daemon changes the range only under a write lock. */
struct accel_shm_segment {
    _Atomic uint64_t offset;
    _Atomic uint64_t bytes; /* 0 for an unused entry; stored last */
    uint32_t pool;
    _Atomic uint32_t flags; /* ACCEL_SHM_SEGMENT_*: what the system granted, and its fate */
    uint32_t keeper;        /* the member that reserved it, or 0 */
    uint32_t reserved;
};

/* Equal blocks side by side in a segment. Slab S binds them to records 64 S and up, and the rest of
 * its 64 records are retired. Only the daemon writes it, and only while all 64 are retired. */
struct accel_shm_slab {
    _Atomic uint64_t offset; /* in the heap */
    _Atomic uint64_t block_bytes;
    _Atomic uint32_t bucket;
    _Atomic uint32_t blocks; /* 0 for an unused entry; stored last */
    uint32_t reserved[2];
};

/* The 64 slabs from 64 N up, all of one bucket, with a bit for each. The bits are only hints. */
struct accel_shm_shelf {
    _Atomic uint64_t open;    /* it may have a free block */
    _Atomic uint64_t touched; /* a block was taken since the daemon last looked */
    _Atomic uint32_t bucket;  /* 0 for an unused shelf */
    uint32_t reserved[3];
};

/* A record's state. Only an all-zero word is free; USED with a count of zero is being torn down. */
#define ACCEL_SHM_USED (UINT64_C(1) << 63)
#define ACCEL_SHM_SUSPECT (UINT64_C(1) << 62) /* a dead member may have left the count too high */
#define ACCEL_SHM_MARK (UINT64_C(1) << 61)    /* untouched since the daemon began to recount */
#define ACCEL_SHM_RETIRED (UINT64_C(1) << 60) /* bound to no block */
/* A variable has had it, and moved on. Its origin says which, and at what version. */
#define ACCEL_SHM_SUPERSEDED (UINT64_C(1) << 59)
#define ACCEL_SHM_COUNT_MASK ((UINT64_C(1) << 48) - 1)

enum accel_shm_kind {
    ACCEL_SHM_DENSE = 1, /* elements; row-major with dims[], if those can describe them */
    ACCEL_SHM_VIEW,      /* an accel_shm_view of the record in link */
    ACCEL_SHM_LIST,      /* dims[0] cells */
    ACCEL_SHM_DICT,      /* the same, with the keys in link */
    ACCEL_SHM_KEYS,      /* dims[0] accel_shm_key, then their text */
    ACCEL_SHM_ALIASED,   /* as DENSE, but all holders write in place */
    ACCEL_SHM_EXPOSED,   /* as DENSE, but a sole holder may write it with GPU work of its own */
    ACCEL_SHM_PADDING,   /* an accel_shm_padding, which is the link of elements that are padded */
};

/* Describes one block. The plain fields belong to the holder until it first shares the record. */
struct accel_shm_record {
    _Atomic uint64_t state;
    accel_shm_cell link;
    uint8_t kind;
    uint8_t dtype;
    uint8_t ndim;
    uint8_t depth; /* of nested variants, this one included */
    /* Points. The contents are there once `ready` has passed, and are rubbish if either is lost. A
     * free record keeps them, and its block is not to be written before `ready` has passed. */
    _Atomic uint64_t ready;
    _Atomic uint64_t source;
    uint32_t dims[ACCEL_SHM_RECORD_DIMS];
};

/* One stream's progress, in values that count its pieces of work. A point is a value above a 16-bit
 * timeline; the point 0 is none. */
struct accel_shm_timeline {
    _Atomic uint64_t completed; /* written by the GPU, and by the host after a failure */
    _Atomic uint64_t submitted; /* the highest value whose write has been queued */
    _Atomic uint64_t begun;     /* the highest value for which any work may have been */
    /* 0 for an unused entry; stored last. Otherwise a value above a 16-bit member: the one before
     * its first or, with the bit below, the last that is to be believed. */
    _Atomic uint64_t owner;
};
#define ACCEL_SHM_TIMELINE_FAILED (UINT64_C(1) << 63)

struct accel_shm_view {
    int64_t offset;     /* in elements, from the start of the base */
    int64_t geometry[]; /* the shape, then the strides */
};

/* The elements are a row-major array of the padded lengths, whose leading corner is the tensor. */
struct accel_shm_padding {
    uint64_t device; /* its pitch, or a random number with the top bit set for a user's function */
    uint32_t ndim;
    uint32_t reserved;
    struct {
        int64_t length, padded;
    } axes[];
};

/* Entry I gives item I's key, and which item's key is Ith in strcmp order. */
struct accel_shm_key {
    uint32_t text_offset; /* from the start of the block */
    uint32_t sorted_item;
};

/* "/job:J/replica:R/task:T" */
struct accel_shm_address_space {
    char job[ACCEL_SHM_JOB_BYTES];
    int32_t replica;
    int32_t task;
};

struct accel_shm_member {
    /* Set by the daemon for a fork's child, and cleared by that when it first uses a tensor or
     * opens a name. One that never does, like a child that only calls exec, is nobody's peer, and
     * its end is no news.
     */
    _Atomic uint32_t dormant;
    _Atomic uint32_t pid; /* in its own pid namespace; 0 until the member has stored it */
    /* Counts up, and is odd while the entry is a member's. The daemon writes `space` only while it
     * is even, and leaves it there afterwards. */
    _Atomic uint64_t generation;
    struct accel_shm_address_space space; /* no two members have the same */
};

/* Members own pages, which hold their cells and their threads' intents. */
enum {
    ACCEL_SHM_PAGE_CELLS = 1024,
    ACCEL_SHM_PAGE_STACKS = 16,
};
union accel_shm_page {
    accel_shm_cell cells[ACCEL_SHM_PAGE_CELLS];
    struct accel_shm_intents stacks[ACCEL_SHM_PAGE_STACKS];
};

/* A page's owner is one word: a member and one of these, or 0 for a free page. */
enum {
    ACCEL_SHM_OWNER_MEMBER_MASK = 0xffff,
    ACCEL_SHM_OWNER_CELLS = 1 << 16,
    ACCEL_SHM_OWNER_INTENTS = 2 << 16,
};

/* Handles that keep a channel open poll apart from the others, or they would use up the ring that
 * says that a side has gone. */
enum { ACCEL_SHM_POLLER_KINDS = 2 };

/* What waiters arm and wakers ring. An odd word is armed, and it only counts up. */
struct accel_shm_bell {
    _Atomic uint32_t sleepers;                        /* a futex */
    _Atomic uint32_t pollers[ACCEL_SHM_POLLER_KINDS]; /* each has a FIFO in the runtime folder */
    _Atomic uint32_t waker_cpu;
};

enum accel_shm_name_kind {
    ACCEL_SHM_CHANNEL = 1,
    ACCEL_SHM_VARIABLE,
    ACCEL_SHM_GROUP,
    ACCEL_SHM_SERVICE,
    ACCEL_SHM_BROADCAST_CHANNEL, /* has no ring, but a list of subscriptions */
    ACCEL_SHM_SUBSCRIPTION       /* one subscriber's ring and FIFOs, with its channel's text */
};

/* Who is in a subscription, by what a sender does when its ring is full. */
enum accel_shm_subscriber {
    ACCEL_SHM_VACANT,
    ACCEL_SHM_FOLLOWS_SENDER,
    ACCEL_SHM_BLOCKS,
    ACCEL_SHM_DROPS_OLDEST
};

/* A subscription's capacity is its channel's and this many, for senders that saw the same room. */
enum { ACCEL_SHM_SPARE_SLOTS = 256 };

/* The arrays in a name have one element for each side. A variable's readers are its receivers. */
enum accel_shm_side { ACCEL_SHM_SENDERS, ACCEL_SHM_RECEIVERS, ACCEL_SHM_SIDES };

/* A channel's FIFOs are numbered by side, and then by kind of poller. */
enum { ACCEL_SHM_FIFOS = ACCEL_SHM_SIDES * ACCEL_SHM_POLLER_KINDS };

/* Processors fetch lines in pairs, so a word that changes with every message has two to itself. */
struct accel_shm_hot_word {
    alignas(128) accel_shm_slot word;
};

/* A channel, a variable or a group (see group.h). */
struct accel_shm_name {
    _Atomic uint32_t kind; /* 0 for an unused entry; stored last */
    uint32_t capacity;
    uint32_t drops_oldest;
    _Atomic uint32_t is_superseded;              /* a group whose name a later one has */
    uint64_t ring_offset;                        /* of `capacity` slots, in the heap */
    _Atomic uint32_t gone[ACCEL_SHM_SIDES];      /* 0, or the status that says how that side left */
    struct accel_shm_bell bell[ACCEL_SHM_SIDES]; /* on which that side waits */
    alignas(64) _Atomic uint64_t dropped;
    _Atomic uint32_t last_died[ACCEL_SHM_SIDES]; /* the latest to leave, of those that were awake */
    /* A variable with a pool is a replica there of the one in entry `original`, and has its text.
     */
    uint32_t replica_pool;
    uint32_t original;
    /* The member that is bringing a replica up to date, below the time until which others wait for
     * it, in milliseconds of CLOCK_REALTIME; or 0. */
    _Atomic uint64_t claim;
    /* A broadcast channel's newest subscription, or the one before this: an entry plus 1, or 0. The
     * list only grows, at its head. The three fields after it are a subscription's. */
    _Atomic uint32_t next;
    _Atomic uint32_t subscriber; /* accel_shm_subscriber */
    uint32_t position;           /* how many were made before it */
    uint64_t passed_before;      /* the slots that earlier subscribers used */
    union {
        struct accel_shm_hot_word cursor[ACCEL_SHM_SIDES]; /* a lap, above a slot's index */
        struct accel_shm_hot_word value;
        /* Of a broadcast channel: the sends, and what subscribers that have gone took out. */
        struct accel_shm_hot_word total[ACCEL_SHM_SIDES];
    };
    char text[ACCEL_SHM_NAME_BYTES];
};

/* One member's open handle on a name. Only the daemon uses these, to tell its successor. */
struct accel_shm_endpoint {
    _Atomic uint32_t member; /* 0 for an unused entry; stored last */
    uint32_t name;
    uint32_t roles;
    uint32_t handle; /* the member's own number for it */
    uint32_t port;   /* on a service; else 0 */
};

static_assert(sizeof(struct accel_shm_header) == 2480, "layout changed");
static_assert(sizeof(struct accel_shm_segment) == 32, "layout changed");
static_assert(sizeof(struct accel_shm_slab) == 32, "layout changed");
static_assert(sizeof(struct accel_shm_shelf) == 32, "layout changed");
static_assert(sizeof(struct accel_shm_record) == 64, "layout changed");
static_assert(sizeof(struct accel_shm_timeline) == 32, "layout changed");
static_assert(sizeof(struct accel_shm_view) == 8, "layout changed");
static_assert(sizeof(struct accel_shm_padding) == 16, "layout changed");
static_assert(sizeof(struct accel_shm_key) == 8, "layout changed");
static_assert(sizeof(struct accel_shm_member) == 88, "layout changed");
static_assert(sizeof(union accel_shm_page) == 4096, "layout changed");
static_assert(sizeof(struct accel_shm_name) == 640, "layout changed");
static_assert(sizeof(struct accel_shm_endpoint) == 20, "layout changed");

/* Where a table starts in the file. */
static inline uint64_t accel_shm_offset(enum accel_shm_table table)
{
    static const uint64_t room[ACCEL_SHM_HEAP] = {
        [ACCEL_SHM_HEADER] = sizeof(struct accel_shm_header),
        [ACCEL_SHM_SHELVES] = ACCEL_SHM_MAX_SHELVES * sizeof(struct accel_shm_shelf),
        [ACCEL_SHM_SLABS] = ACCEL_SHM_MAX_SLABS * sizeof(struct accel_shm_slab),
        [ACCEL_SHM_RECORDS] = ACCEL_SHM_MAX_RECORDS * sizeof(struct accel_shm_record),
        [ACCEL_SHM_ORIGINS] = ACCEL_SHM_MAX_RECORDS * sizeof(uint64_t),
        [ACCEL_SHM_SEGMENTS] = ACCEL_SHM_MAX_SEGMENTS * sizeof(struct accel_shm_segment),
        [ACCEL_SHM_MEMBERS] = ACCEL_SHM_MAX_MEMBERS * sizeof(struct accel_shm_member),
        [ACCEL_SHM_PAGE_OWNERS] = ACCEL_SHM_MAX_PAGES * sizeof(uint32_t),
        [ACCEL_SHM_PAGES] = ACCEL_SHM_MAX_PAGES * sizeof(union accel_shm_page),
        [ACCEL_SHM_NAMES] = ACCEL_SHM_MAX_NAMES * sizeof(struct accel_shm_name),
        [ACCEL_SHM_ENDPOINTS] = ACCEL_SHM_MAX_ENDPOINTS * sizeof(struct accel_shm_endpoint),
        [ACCEL_SHM_PORTS] = (uint64_t)ACCEL_SHM_MAX_PORTS * ACCEL_SHM_PORT_BYTES,
        [ACCEL_SHM_TIMELINES] = ACCEL_SHM_MAX_TIMELINES * sizeof(struct accel_shm_timeline),
        [ACCEL_SHM_EXPORTS] = ACCEL_SHM_MAX_EXPORTS * sizeof(accel_shm_cell),
    };
    uint64_t huge_pages = 0;
#ifdef __OPTIMIZE__
#pragma GCC unroll 32 /* or gcc works the sum out at run time */
#endif
    for (unsigned before = 0; before < table && before < ACCEL_SHM_HEAP; before++)
        huge_pages += (room[before] + ACCEL_SHM_HUGE_PAGE - 1) / ACCEL_SHM_HUGE_PAGE;
    return huge_pages * ACCEL_SHM_HUGE_PAGE;
}

#endif
