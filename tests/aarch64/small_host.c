/* Has the daemon give its domains the address space that they would have on a small host. qemu-user
 * keeps an entry for every page that is mapped, even with no access, so a real domain would cost
 * each test a second for every 25 GiB of the host's memory. */
#include <stdint.h>

uint64_t small_host_memory_bytes(void) __asm__("__wrap_host_memory_bytes");

uint64_t small_host_memory_bytes(void)
{
    return (uint64_t)512 << 20;
}
