/* Python values that have no variant of their own are a dict of one item, whose key is a tag. These
 * stay in variables and reach C programs, so a tag's meaning never changes. */
#ifndef ACCEL_PYTHON_TAGS_H
#define ACCEL_PYTHON_TAGS_H

#define TAG_PREFIX "py:"

#define TAG_NONE TAG_PREFIX "none"       /* an empty list */
#define TAG_BOOL TAG_PREFIX "bool"       /* a bool scalar */
#define TAG_INT TAG_PREFIX "int"         /* an int64 scalar */
#define TAG_BIGINT TAG_PREFIX "bigint"   /* a uint8 vector: the text "0x..." or "-0x..." */
#define TAG_FLOAT TAG_PREFIX "float"     /* a float64 scalar */
#define TAG_COMPLEX TAG_PREFIX "complex" /* a complex128 scalar */
#define TAG_STR TAG_PREFIX "str"         /* a uint8 vector of UTF-8 */
#define TAG_BYTES TAG_PREFIX "bytes"     /* a uint8 vector */
#define TAG_TUPLE TAG_PREFIX "tuple"     /* a list */
#define TAG_DICT TAG_PREFIX "dict"       /* a list: key, value, key, value... */

#endif
