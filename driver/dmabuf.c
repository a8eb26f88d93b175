// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The three ways in which an importer reaches an export's pages: by DMA, mmap and vmap. */
#include <linux/dma-buf.h>
#include <linux/dma-mapping.h>
#include <linux/iosys-map.h>
#include <linux/module.h>
#include <linux/scatterlist.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "driver/internal.h"

struct dma_mapping {
	struct sg_table table;
	struct device *device;
	enum dma_data_direction direction;
	struct list_head link;
};

static unsigned int longest_segment(struct device *device)
{
	return clamp_t(size_t, dma_max_mapping_size(device), PAGE_SIZE,
		       max_t(size_t, dma_get_max_seg_size(device), PAGE_SIZE));
}

static int map_pages(const struct export *export, struct dma_mapping *mapping)
{
	int error;

	error = sg_alloc_table_from_pages_segment(&mapping->table, export->pages,
						  export->span.count, 0, export->entry.length,
						  longest_segment(mapping->device),
						  GFP_KERNEL_ACCOUNT);
	if (error)
		return error;
	error = dma_map_sgtable(mapping->device, &mapping->table, mapping->direction, 0);
	if (error)
		sg_free_table(&mapping->table);
	return error;
}

static struct sg_table *dmabuf_map(struct dma_buf_attachment *attachment,
				   enum dma_data_direction direction)
{
	struct export *export = attachment->dmabuf->priv;
	struct dma_mapping *mapping;
	int error;

	/* Narrowing the direction instead would stop nothing where there is no IOMMU. */
	if (export_is_read_only(export) && direction != DMA_TO_DEVICE)
		return ERR_PTR(-EACCES);
	mapping = kzalloc(sizeof(*mapping), GFP_KERNEL_ACCOUNT);
	if (!mapping)
		return ERR_PTR(-ENOMEM);
	mapping->device = attachment->dev;
	mapping->direction = direction;
	error = map_pages(export, mapping);
	if (error) {
		kfree(mapping);
		return ERR_PTR(error);
	}
	mutex_lock(&export->dma_lock);
	list_add(&mapping->link, &export->dma_mappings);
	mutex_unlock(&export->dma_lock);
	return &mapping->table;
}

static void dmabuf_unmap(struct dma_buf_attachment *attachment, struct sg_table *table,
			 enum dma_data_direction direction)
{
	struct dma_mapping *mapping = container_of(table, struct dma_mapping, table);
	struct export *export = attachment->dmabuf->priv;

	mutex_lock(&export->dma_lock);
	list_del(&mapping->link);
	mutex_unlock(&export->dma_lock);
	dma_unmap_sgtable(mapping->device, table, mapping->direction, 0);
	sg_free_table(table);
	kfree(mapping);
}

/* For devices that are not coherent, or that use bounce buffers. */
static int sync_mappings(struct export *export, bool for_cpu)
{
	struct dma_mapping *mapping;

	mutex_lock(&export->dma_lock);
	list_for_each_entry(mapping, &export->dma_mappings, link) {
		struct sg_table *table = &mapping->table;

		if (for_cpu)
			dma_sync_sgtable_for_cpu(mapping->device, table, mapping->direction);
		else
			dma_sync_sgtable_for_device(mapping->device, table, mapping->direction);
	}
	mutex_unlock(&export->dma_lock);
	return 0;
}

static int dmabuf_begin_cpu_access(struct dma_buf *dmabuf, enum dma_data_direction direction)
{
	return sync_mappings(dmabuf->priv, true);
}

static int dmabuf_end_cpu_access(struct dma_buf *dmabuf, enum dma_data_direction direction)
{
	return sync_mappings(dmabuf->priv, false);
}

static vm_fault_t dmabuf_fault(struct vm_fault *fault)
{
	const struct export *export = fault->vma->vm_private_data;

	if (fault->pgoff >= export->span.count)
		return VM_FAULT_SIGBUS;
	return vmf_insert_pfn(fault->vma, fault->address, page_to_pfn(export->pages[fault->pgoff]));
}

static const struct vm_operations_struct dmabuf_vm_ops = {
	.fault = dmabuf_fault,
};

/*
 * By frame number, so that nobody can take a pin through the mapping that outlasts the release.
 * An importer's mmap comes here too, without the checks that the file's own mode brings.
 */
static int dmabuf_mmap(struct dma_buf *dmabuf, struct vm_area_struct *vma)
{
	struct export *export = dmabuf->priv;

	if (!(vma->vm_flags & VM_MAYSHARE))
		return -EINVAL;
	if (export_is_read_only(export)) {
		if (vma->vm_flags & VM_WRITE)
			return -EACCES;
		vm_flags_clear(vma, VM_MAYWRITE);
	}
	vm_flags_set(vma, VM_PFNMAP | VM_DONTEXPAND | VM_DONTDUMP);
	vma->vm_ops = &dmabuf_vm_ops;
	vma->vm_private_data = export;
	return 0;
}

static int dmabuf_vmap(struct dma_buf *dmabuf, struct iosys_map *map)
{
	const struct export *export = dmabuf->priv;
	void *address = vmap(export->pages, export->span.count, VM_MAP, PAGE_KERNEL);

	if (!address)
		return -ENOMEM;
	iosys_map_set_vaddr(map, address);
	return 0;
}

static void dmabuf_vunmap(struct dma_buf *dmabuf, struct iosys_map *map)
{
	vunmap(map->vaddr);
}

static void dmabuf_release(struct dma_buf *dmabuf)
{
	export_release(dmabuf->priv);
}

static const struct dma_buf_ops writable_ops = {
	.map_dma_buf = dmabuf_map,
	.unmap_dma_buf = dmabuf_unmap,
	.begin_cpu_access = dmabuf_begin_cpu_access,
	.end_cpu_access = dmabuf_end_cpu_access,
	.mmap = dmabuf_mmap,
	.release = dmabuf_release,
	.vmap = dmabuf_vmap,
	.vunmap = dmabuf_vunmap,
};

/*
 * An importer does not say what it wants a vmap for, and its write to a read-only one would be an
 * oops. The operation is left out because the core warns of one that returns an error.
 */
static const struct dma_buf_ops read_only_ops = {
	.map_dma_buf = dmabuf_map,
	.unmap_dma_buf = dmabuf_unmap,
	.begin_cpu_access = dmabuf_begin_cpu_access,
	.end_cpu_access = dmabuf_end_cpu_access,
	.mmap = dmabuf_mmap,
	.release = dmabuf_release,
};

struct dma_buf *dmabuf_create(struct export *export)
{
	bool read_only = export_is_read_only(export);
	DEFINE_DMA_BUF_EXPORT_INFO(info);

	info.ops = read_only ? &read_only_ops : &writable_ops;
	info.flags = read_only ? O_RDONLY : O_RDWR;
	info.size = export->entry.length;
	info.priv = export;
	return dma_buf_export(&info);
}

IMPORT_DMA_BUF();
