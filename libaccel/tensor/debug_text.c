/* Debug info for a person to read. */
#include <inttypes.h>
#include <stdio.h>

#include "base/escape.h"
#include "base/text.h"
#include "tensor/debug_info.h"
#include "tensor/shape.h"

static void write_layout(FILE *out, const accel_debug_info *info)
{
    static const char *const layouts[] = {[ACCEL_LAYOUT_DENSE] = "dense",
                                          [ACCEL_LAYOUT_PADDED] = "padded",
                                          [ACCEL_LAYOUT_STRIDED] = "strided"};
    if (info->layout == ACCEL_LAYOUT_VARIANT) {
        uint64_t items = info->logical_bytes / sizeof(uint32_t);
        fprintf(out, "variant of %" PRIu64 " item%s on %s\n", items, items == 1 ? "" : "s",
                info->device);
        return;
    }
    fprintf(out, "%s %s on %s%s\n", accel_dtype_name(info->dtype),
            shape_text(info->ndim, info->shape).text, info->device,
            info->status == ACCEL_OK          ? ""
            : info->status == ACCEL_TIMED_OUT ? ", not yet written"
                                              : ", lost");
    fprintf(out, "  on device  %s, %s, strides %s\n", shape_text(info->ndim, info->dims).text,
            layouts[info->layout], shape_text(info->ndim, info->strides).text);
}

static void write_memory(FILE *out, const accel_debug_info *info)
{
    static const char *const states[] = {[ACCEL_PAGES_UNLOCKED] = "unlocked",
                                         [ACCEL_PAGES_LOCKED] = "locked",
                                         [ACCEL_PAGES_PINNED] = "pinned"};
    fprintf(out, "  size       %s logical, %s reserved", bytes_text(info->logical_bytes).text,
            bytes_text(info->reserved_bytes).text);
    if (info->padding_bytes > 0)
        fprintf(out, ", %s of it padding", bytes_text(info->padding_bytes).text);
    fprintf(out, "\n  pages      %s, %s",
            info->page_size ? bytes_text(info->page_size).text : "of unknown size",
            states[info->pin_state]);
    if (info->node_count == 0)
        fputs(info->is_on_gpu ? ", on the GPU" : ", on unknown nodes", out);
    for (size_t i = 0; i < info->node_count; i++) {
        fprintf(out, ", on node %d", info->nodes[i].node);
        if (info->node_count > 1)
            fprintf(out, " (%s)", bytes_text(info->nodes[i].bytes).text);
    }
    fprintf(out, "\n  storage    0x%016" PRIx64 "\n", info->storage_id);
}

static void write_name(FILE *out, const char *before, const char *name)
{
    fprintf(out, "%s\"", before);
    escape_for_terminal(out, name, 0);
    fputc('"', out);
}

static void write_holder(FILE *out, const accel_holder *holder)
{
    static const char *const kinds[] = {
        [ACCEL_HOLDER_MEMBER] = "member",     [ACCEL_HOLDER_CHANNEL] = "channel",
        [ACCEL_HOLDER_VARIABLE] = "variable", [ACCEL_HOLDER_VARIANT] = "variant",
        [ACCEL_HOLDER_VIEW] = "view",         [ACCEL_HOLDER_EXPORT] = "dma-buf export",
        [ACCEL_HOLDER_SERVICE] = "service",   [ACCEL_HOLDER_REPLICA] = "replica of",
        [ACCEL_HOLDER_GROUP] = "group",       [ACCEL_HOLDER_UNKNOWN] = "unknown"};
    fputs(kinds[holder->kind], out);
    if (holder->kind == ACCEL_HOLDER_MEMBER)
        fprintf(out, " %s, pid %" PRId64, holder->name, holder->pid);
    else if (holder->kind == ACCEL_HOLDER_VARIANT)
        fprintf(out, " 0x%016" PRIx64 ", item %" PRId64, holder->own_id, holder->index);
    if (holder->kind != ACCEL_HOLDER_MEMBER && holder->name[0])
        write_name(out, " ", holder->name);
    if (holder->handles > 0)
        fprintf(out, " (this one, with %" PRIu64 " handle%s)", holder->handles,
                holder->handles == 1 ? "" : "s");
    else if (holder->references > 1)
        fprintf(out, ", %" PRIu64 " times", holder->references);
}

accel_status debug_info_write_text(accel_debug_info *info)
{
    size_t length;
    FILE *out = open_memstream(&info->text, &length);
    if (!out)
        return fail_no_memory();
    write_layout(out, info);
    write_memory(out, info);
    for (size_t i = 0; i < info->holders.count; i++) {
        fprintf(out, "  %-11s%*s", i == 0 ? "held by" : "", 2 * info->holders.at[i].depth, "");
        write_holder(out, &info->holders.at[i]);
        fputc('\n', out);
    }
    bool has_failed = ferror(out);
    return fclose(out) != 0 || has_failed || !info->text ? fail_no_memory() : ACCEL_OK;
}
