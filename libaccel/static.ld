/* Keeps the static library's code in one piece, so that tensor/caller.c can tell it from the
 * program's. */
SECTIONS
{
    .text : {
        static_text_begin = .;
        *(.text .text.*)
        static_text_end = .;
    }
}
