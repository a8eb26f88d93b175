/* Hashes for tables whose keys no enemy chooses. Each function adds to the hash so far. */
#ifndef ACCEL_BASE_HASH_H
#define ACCEL_BASE_HASH_H

#include <stdint.h>
#include <string.h>

/* For one hash so far, different words give different results. */
static inline uint64_t hash_word(uint64_t hash, uint64_t word)
{
    const uint64_t golden = UINT64_C(0x9e3779b97f4a7c15);
    hash = (hash * golden + word + 1) * golden;
    return hash ^ hash >> 32;
}

/* NULL counts as empty. */
static inline uint64_t hash_text(uint64_t hash, const char *text)
{
    size_t left = text ? strlen(text) : 0;
    uint64_t word;
    for (; left >= sizeof word; left -= sizeof word, text += sizeof word) {
        memcpy(&word, text, sizeof word);
        hash = hash_word(hash, word);
    }
    for (word = 0; left > 0; left--)
        word = word << 8 | (unsigned char)*text++;
    return hash_word(hash, word);
}

#endif
