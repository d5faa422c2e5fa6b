/*
$comment
 *
 * It is C99, and needs only math.h: link with -lm. It allocates nothing and has no global state,
 * so any thread may call it. Arrays must not overlap. Do not compile with -ffast-math.
 */
#ifndef ${NAME}_SURROGATE_H
#define ${NAME}_SURROGATE_H

#ifdef __cplusplus
extern "C" {
#endif

/* Sizes, the first place of each variable, and the number of each category. */
enum {
$constants
};

$declarations
#ifdef __cplusplus
}
#endif

#endif
