/* Python, linked with AddressSanitizer. Preloading the runtime instead would reach the daemon too,
 * which has its own and refuses a second. */
#include <Python.h>
#include <sanitizer/lsan_interface.h>

/* Python does not free everything at exit. The tests count the domain's tensors themselves. */
int __lsan_is_turned_off(void)
{
    return 1;
}

int main(int argc, char **argv)
{
    return Py_BytesMain(argc, argv);
}
