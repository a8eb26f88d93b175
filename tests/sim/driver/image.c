/* Reads what nvcc makes: which code in a fatbin suits the GPU, and what a kernel there expects. */
#include "tests/sim/driver/driver.h"

#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FATBIN_MAGIC "\x50\xed\x55\xba"
enum { KIND_PTX = 1, KIND_CUBIN = 2, FLAG_LZ4 = 0x2000, FLAG_ZSTD = 0x8000 };

struct fatbin_header {
    uint32_t magic;
    uint16_t version, header_bytes;
    uint64_t bytes;
};

struct member {
    uint16_t kind, version;
    uint32_t header_bytes;
    uint64_t bytes;
    uint32_t packed_bytes, options;
    uint16_t minor, major;
    uint32_t capability;
    uint64_t name, flags, unused, unpacked_bytes;
};

/* In a cubin's section .nv.info.NAME. Only the format SIZED has bytes after these. */
struct attribute {
    uint8_t format, name;
    uint16_t bytes;
};
enum { FORMAT_SIZED = 4, ATTRIBUTE_MAX_THREADS = 0x05, ATTRIBUTE_PARAMETER = 0x17 };

/* Through dlopen, since every system has these libraries but few have their headers. */
static void *decompressor(const char *library_name, const char *name)
{
    void *library = dlopen(library_name, RTLD_NOW),
         *function = library ? dlsym(library, name) : NULL;
    if (!function)
        undefined("a compressed fatbin needs %s", library_name);
    return function;
}

/* The contents, with a NUL after them, for the caller to free. */
static char *extract(const struct member *member, size_t *size)
{
    const char *from = (const char *)member + member->header_bytes;
    *size = member->flags & (FLAG_ZSTD | FLAG_LZ4) ? member->unpacked_bytes : member->bytes;
    char *to = allocate_zeroed(*size + 1);
    if (member->flags & FLAG_ZSTD) {
        size_t (*unpack)(void *, size_t, const void *, size_t) =
            decompressor("libzstd.so.1", "ZSTD_decompress");
        unpack(to, *size, from, member->packed_bytes);
    } else if (member->flags & FLAG_LZ4) {
        int (*unpack)(const char *, char *, int, int) =
            decompressor("liblz4.so.1", "LZ4_decompress_safe");
        unpack(from, to, (int)member->packed_bytes, (int)*size);
    } else {
        memcpy(to, from, *size);
    }
    return to;
}

/* Driver 12.x compiles PTX up to 8.x, and 13.0 up to 9.0. */
static CUresult check_ptx(long major, long minor)
{
    int version = driver_version();
    return major * 100 + minor <= (version / 1000 - 4) * 100 + version % 1000 / 10
               ? CUDA_SUCCESS
               : CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
}

static CUresult load_fatbin(const struct fatbin_header *header, struct image *image)
{
    const char *next = (const char *)header + header->header_bytes, *end = next + header->bytes;
    const struct member *cubin = NULL, *ptx = NULL;
    CUresult failure = CUDA_ERROR_NO_BINARY_FOR_GPU;
    while (next < end) {
        const struct member *member = (const void *)next;
        int capability = (int)member->capability;
        if (member->header_bytes < sizeof *member)
            return CUDA_ERROR_INVALID_IMAGE;
        next += member->header_bytes + member->bytes;
        if (capability > settings.capability)
            continue;
        if (member->kind == KIND_CUBIN && capability / 10 == settings.capability / 10)
            cubin = member;
        else if (member->kind == KIND_PTX &&
                 check_ptx(member->major, member->minor) == CUDA_SUCCESS)
            ptx = member;
        else if (member->kind == KIND_PTX)
            failure = CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
    }
    if (cubin)
        image->cubin = extract(cubin, &image->bytes);
    else if (ptx)
        image->ptx = extract(ptx, &image->bytes);
    return cubin || ptx ? CUDA_SUCCESS : failure;
}

static CUresult load_ptx(const char *text, struct image *image)
{
    char *version = strstr(text, ".version");
    if (!version)
        return CUDA_ERROR_INVALID_IMAGE;
    long major = strtol(version + strlen(".version"), &version, 10);
    TRY(check_ptx(major, *version ? strtol(version + 1, NULL, 10) : 0));
    const char *target = strstr(version, ".target sm_");
    if (target && strtol(target + strlen(".target sm_"), NULL, 10) > settings.capability)
        return CUDA_ERROR_NO_BINARY_FOR_GPU;
    image->bytes = strlen(text);
    image->ptx = memcpy(allocate_zeroed(image->bytes + 1), text, image->bytes);
    return CUDA_SUCCESS;
}

CUresult image_load(const void *data, struct image *image)
{
    *image = (struct image){0};
    if (strncmp(data, FATBIN_MAGIC, strlen(FATBIN_MAGIC)) != 0)
        return load_ptx(data, image);
    if ((uintptr_t)data % 8)
        undefined("a fatbin must be aligned to 8 bytes");
    return load_fatbin(data, image);
}

static void read_attributes(const char *next, const char *end, struct kernel_facts *facts)
{
    while (next < end) {
        const struct attribute *attribute = (const void *)next;
        const uint32_t *words = (const void *)(attribute + 1);
        next += sizeof *attribute + (attribute->format == FORMAT_SIZED ? attribute->bytes : 0);
        if (attribute->name == ATTRIBUTE_MAX_THREADS) {
            facts->max_threads = words[0] * words[1] * words[2];
        } else if (attribute->name == ATTRIBUTE_PARAMETER) {
            uint16_t ordinal = (uint16_t)words[1] % MAX_PARAMETERS;
            facts->parameters.each[ordinal].offset = (uint16_t)(words[1] >> 16);
            facts->parameters.each[ordinal].bytes = (uint16_t)(words[2] >> 18);
            facts->parameters.count++;
        }
    }
}

bool image_describe(const struct image *image, const char *name, struct kernel_facts *facts)
{
    char wanted[512];
    *facts =
        (struct kernel_facts){.has_parameters = image->cubin, .max_threads = MAX_BLOCK_THREADS};
    snprintf(wanted, sizeof wanted, image->cubin ? ".nv.info.%s" : ".entry %s(", name);
    if (!image->cubin)
        return strstr(image->ptx, wanted);
    const Elf64_Ehdr *header = (const void *)image->cubin;
    const Elf64_Shdr *sections = (const void *)(image->cubin + header->e_shoff);
    const char *names = image->cubin + sections[header->e_shstrndx].sh_offset;
    for (const Elf64_Shdr *section = sections; section < sections + header->e_shnum; section++) {
        if (strcmp(names + section->sh_name, wanted) == 0) {
            const char *start = image->cubin + section->sh_offset;
            read_attributes(start, start + section->sh_size, facts);
            return true;
        }
    }
    return false;
}
