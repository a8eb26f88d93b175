#include "profile/symbols.h"

#include <dlfcn.h>
#include <elf.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/util.h"

/* The little that is needed of libdw.so.1's interface, so that building takes none of its headers.
 */
struct module;
struct line;

struct entry { /* a Dwarf_Die */
    void *opaque[4];
};

static struct callbacks {
    void *find_elf, *find_debuginfo, *section_address, *debuginfo_path;
} callbacks;

static struct {
    struct Dwfl *(*begin)(const struct callbacks *callbacks);
    void (*end)(struct Dwfl *session);
    int (*report_process)(struct Dwfl *session, pid_t pid);
    int (*end_report)(struct Dwfl *session, void *removed, void *argument);
    struct module *(*module_at)(struct Dwfl *session, uint64_t address);
    const char *(*symbol_at)(struct module *module, uint64_t address, uint64_t *offset,
                             Elf64_Sym *symbol, uint32_t *section, void **elf, uint64_t *bias);
    struct entry *(*unit_at)(struct module *module, uint64_t address, uint64_t *bias);
    struct entry *(*next_unit)(struct module *module, struct entry *last, uint64_t *bias);
    int (*covers)(struct entry *entry, uint64_t address);
    struct line *(*line_at)(struct entry *unit, uint64_t address);
    int (*line_number)(struct line *line, int *number);
    const char *(*line_file)(struct line *line, uint64_t *time, uint64_t *length);
    int (*scopes_at)(struct entry *unit, uint64_t address, struct entry **scopes);
    int (*tag)(struct entry *entry);
    const char *(*name)(struct entry *entry);
} dw;

enum { TAG_INLINED_SUBROUTINE = 0x1d, TAG_SUBPROGRAM = 0x2e };

static bool load(void)
{
    static const struct {
        void *pointer;
        const char *name;
    } imports[] = {{&callbacks.find_elf, "dwfl_linux_proc_find_elf"},
                   /* The standard finder would go on to ask servers. */
                   {&callbacks.find_debuginfo, "dwfl_build_id_find_debuginfo"},
                   {&dw.begin, "dwfl_begin"},
                   {&dw.end, "dwfl_end"},
                   {&dw.report_process, "dwfl_linux_proc_report"},
                   {&dw.end_report, "dwfl_report_end"},
                   {&dw.module_at, "dwfl_addrmodule"},
                   {&dw.symbol_at, "dwfl_module_addrinfo"},
                   {&dw.unit_at, "dwfl_module_addrdie"},
                   {&dw.next_unit, "dwfl_module_nextcu"},
                   {&dw.covers, "dwarf_haspc"},
                   {&dw.line_at, "dwarf_getsrc_die"},
                   {&dw.line_number, "dwarf_lineno"},
                   {&dw.line_file, "dwarf_linesrc"},
                   {&dw.scopes_at, "dwarf_getscopes"},
                   {&dw.tag, "dwarf_tag"},
                   {&dw.name, "dwarf_diename"}};
    static void *library;
    library = library ? library : dlopen("libdw.so.1", RTLD_NOW);
    for (size_t i = 0; i < ARRAY_LENGTH(imports); i++) {
        void *address = library ? dlsym(library, imports[i].name) : NULL;
        if (!address)
            return false;
        memcpy(imports[i].pointer, &address, sizeof address);
    }
    return true;
}

static void begin(struct symbols *symbols)
{
    symbols->is_begun = true;
    symbols->session = load() ? dw.begin(&callbacks) : NULL;
    if (!symbols->session)
        return;
    dw.report_process(symbols->session, getpid());
    dw.end_report(symbols->session, NULL, NULL);
}

void symbols_end(struct symbols *symbols)
{
    if (symbols->session)
        dw.end(symbols->session);
}

/* clang leaves out the index of addresses, without which older releases of libdw find no unit. */
static struct entry *find_unit(struct module *module, uint64_t address, uint64_t *bias)
{
    struct entry *unit = dw.unit_at(module, address, bias);
    if (unit && dw.covers(unit, address - *bias) > 0)
        return unit;
    for (unit = NULL; (unit = dw.next_unit(module, unit, bias));)
        if (dw.covers(unit, address - *bias) > 0)
            break;
    return unit;
}

/* The innermost, which is the one that the line is in even if it was inlined. */
static const char *find_function(struct entry *unit, uint64_t address)
{
    struct entry *scopes = NULL;
    const char *name = NULL;
    int count = dw.scopes_at(unit, address, &scopes);
    for (int i = 0; i < count && !name; i++)
        if (dw.tag(&scopes[i]) == TAG_SUBPROGRAM || dw.tag(&scopes[i]) == TAG_INLINED_SUBROUTINE)
            name = dw.name(&scopes[i]);
    free(scopes);
    return name;
}

static struct place *new_place(const char *function, const char *file, int line)
{
    struct place *place = malloc(sizeof *place + strlen(function) + strlen(file) + 2);
    if (!place)
        return NULL;
    char *file_text = stpcpy(place->texts, function) + 1;
    stpcpy(file_text, file);
    place->function = place->texts;
    place->file = file_text;
    place->line = line;
    return place;
}

/* Without a symbol, the offset is from the start of the file, as addr2line takes it. */
static struct place *place_without_line(const void *address, const char *symbol, uint64_t offset)
{
    Dl_info info = {0};
    dladdr(address, &info);
    if (!symbol) {
        symbol = info.dli_sname;
        offset = (uintptr_t)address - (uintptr_t)(symbol ? info.dli_saddr : info.dli_fbase);
    }
    char function[256];
    snprintf(function, sizeof function, "%.200s+0x%" PRIx64, symbol ? symbol : "", offset);
    return new_place(function, info.dli_fname ? info.dli_fname : "", 0);
}

struct place *symbols_find(struct symbols *symbols, const void *address)
{
    if (!symbols->is_begun)
        begin(symbols);
    uint64_t at = (uintptr_t)address, offset = 0, bias = 0;
    struct module *module = symbols->session ? dw.module_at(symbols->session, at) : NULL;
    if (!module)
        return place_without_line(address, NULL, 0);
    const char *symbol = dw.symbol_at(module, at, &offset, &(Elf64_Sym){0}, NULL, NULL, NULL);
    struct entry *unit = find_unit(module, at, &bias);
    struct line *line = unit ? dw.line_at(unit, at - bias) : NULL;
    const char *file = line ? dw.line_file(line, NULL, NULL) : NULL;
    int number = 0;
    if (!file || dw.line_number(line, &number) != 0 || number <= 0)
        return place_without_line(address, symbol, offset);
    const char *function = find_function(unit, at - bias);
    function = function ? function : symbol;
    return new_place(function ? function : "", file, number);
}
