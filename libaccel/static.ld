/* Keeps the static library's code in one piece, so that tensor/caller.c can tell it from the
 * program's. */
SECTIONS
{
    .text : {
        static_text_begin = .;
        *(.text .text.unlikely .text.hot .text.startup .text.exit)
        static_text_end = .;
    }
}
