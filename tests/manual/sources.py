"""Joins a page's blocks into one source, which prints END_OF_BLOCK after each of them."""

import re

END_OF_BLOCK = "==== end of a block:"

C_HEAD = """\
#include <accel/accel.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The scope must outlast the block, since it has the tensors that later ones use. */
static const char *failure_in_block(void)
{
    for (accel_status status = ACCEL_OK + 1; status <= ACCEL_INTERNAL; status++)
        if (accel_scope_clear_error(status))
            return accel_last_error();
    return "";
}
"""
C_FILE_SCOPE = re.compile(r"^#include .*\n|^static .*[;}]\n|^static (?:.*\n)+?\}\n", re.MULTILINE)


def c_source(blocks):
    """Statements go in main(), where each block's scope lies inside that of the one before."""
    if blocks[0].is_program:
        return f'#line {blocks[0].line} "{blocks[0].page}"\n{blocks[0].code}'
    head, body = C_HEAD, ""
    for block in blocks:
        for match in C_FILE_SCOPE.finditer(block.code):
            line = block.line + block.code.count("\n", 0, match.start())
            head += f'#line {line} "{block.page}"\n{match[0]}'
        statements = C_FILE_SCOPE.sub(lambda match: "\n" * match[0].count("\n"), block.code)
        body += f'{{\n#line {block.line} "{block.page}"\n{statements}'
        body += f'printf("{END_OF_BLOCK}%s\\n", failure_in_block());\n'
    start = "int main(void) {\nsetbuf(stdout, NULL);\naccel_scope_begin();\n"
    return head + start + body + "}" * (len(blocks) + 1) + "\n"


def script_source(blocks, ending):
    """Each block starts on the same line as on its page, for the sake of error messages."""
    source = ""
    for block in blocks:
        source += "\n" * (block.line - 1 - source.count("\n")) + block.code
        source += "" if block.is_program else f"{ending}\n"
    return source


def python_source(blocks):
    return script_source(blocks, f"print({END_OF_BLOCK!r})")


def shell_source(blocks):
    return script_source(blocks, f"echo '{END_OF_BLOCK}'")
