# SPDX-License-Identifier: GPL-2.0-only OR MIT
# accelmem.ko, for `make module` and DKMS.
obj-m := accelmem.o
accelmem-y := $(addprefix driver/,account.o arena.o dmabuf.o export.o main.o pages.o pin.o ring.o)
ccflags-y := -I$(src)
